//! The objects that a cell has created, indexed so that a step with thousands stays cheap to follow.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::object::Object;

/// Numbers the objects in the order of their creation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Serial(usize);

#[derive(Debug, Default)]
pub struct Created {
    objects: BTreeMap<Serial, Object>,
    by_address: HashMap<String, BTreeSet<Serial>>,
    by_id: HashMap<String, BTreeSet<Serial>>,
    next: Serial,
}

impl Created {
    pub fn add(&mut self, object: Object) {
        self.put(self.next, object);
        self.next.0 += 1;
    }

    /// Puts `object` in the place of the one that has `serial`.
    pub fn put(&mut self, serial: Serial, object: Object) {
        self.remove(serial);
        self.by_address
            .entry(object.address.clone())
            .or_default()
            .insert(serial);
        if let Some(id) = &object.id {
            self.by_id.entry(id.clone()).or_default().insert(serial);
        }
        self.objects.insert(serial, object);
    }

    pub fn remove(&mut self, serial: Serial) {
        let Some(object) = self.objects.remove(&serial) else {
            return;
        };
        let forget = |index: &mut HashMap<String, BTreeSet<Serial>>, key: &str| {
            if let Some(serials) = index.get_mut(key) {
                serials.remove(&serial);
                if serials.is_empty() {
                    index.remove(key);
                }
            }
        };
        forget(&mut self.by_address, &object.address);
        if let Some(id) = &object.id {
            forget(&mut self.by_id, id);
        }
    }

    pub fn count(&self) -> usize {
        self.objects.len()
    }

    /// Every object, oldest first.
    pub fn all(&self) -> impl Iterator<Item = (Serial, &Object)> {
        self.objects
            .iter()
            .map(|(serial, object)| (*serial, object))
    }

    /// The objects at `address`, oldest first.
    pub fn at(&self, address: &str) -> impl Iterator<Item = (Serial, &Object)> {
        self.listed(self.by_address.get(address))
    }

    /// The objects that have `id`, oldest first.
    pub fn with_id(&self, id: &str) -> impl Iterator<Item = (Serial, &Object)> {
        self.listed(self.by_id.get(id))
    }

    fn listed<'a>(
        &'a self,
        serials: Option<&'a BTreeSet<Serial>>,
    ) -> impl Iterator<Item = (Serial, &'a Object)> {
        let serials = serials.into_iter().flatten();
        serials.map(|serial| (*serial, &self.objects[serial]))
    }
}
