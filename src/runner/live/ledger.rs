//! What a cell created, going by what its cores printed.
//!
//! A state cannot tell a created resource from an imported one. So a resource counts as the cell's
//! only on this evidence, and whatever is in doubt is left alone.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use serde_json::Value;

use super::created::{Created, Serial};
use super::object::Object;
use crate::scenario::Fingerprint;
use crate::text::regex;

/// A longer line is no progress message.
const MAX_LINE: usize = 64 << 10;
const MAX_RESOURCES: usize = 10_000;

#[derive(Debug, Default)]
pub struct Ledger {
    /// The fingerprints of objects that existed before the cell. To "create" one, as with a bucket's
    /// policy, only overwrites it.
    pub existing: BTreeSet<Fingerprint>,
    line: Vec<u8>,
    /// Created, and not yet destroyed.
    made: Created,
    /// Addresses whose creation began and did not succeed. A part of it may exist.
    begun: BTreeSet<String>,
    /// Those of them for which the core has not reported a failure either.
    unfinished: BTreeSet<String>,
    /// Addresses at which a second creation began, while a part of the first may have existed.
    retried: BTreeSet<String>,
    /// The object that each update or destruction in progress began with, by its address.
    changing: HashMap<String, Object>,
    /// Addresses that were planted or imported. Only its id can show that an object there is the cell's.
    brought: BTreeSet<String>,
    /// Addresses at which a step replaced something of the person's. The successor is theirs too.
    replaced: BTreeSet<String>,
}

impl Ledger {
    pub fn plant(&mut self, address: String) {
        self.begun.remove(&address);
        self.brought.insert(address);
    }

    /// Reads more of a step's standard output, as text or as a JSON stream. Says whether it held news.
    pub fn observe_stdout(&mut self, output: &[u8]) -> bool {
        let mut news = false;
        for piece in output.split_inclusive(|byte| *byte == b'\n') {
            self.line
                .extend(piece.iter().take(MAX_LINE - self.line.len()));
            if piece.ends_with(b"\n") {
                let line = String::from_utf8_lossy(&std::mem::take(&mut self.line)).into_owned();
                let json: Value = serde_json::from_str(&line).unwrap_or_default();
                news |= self.read(&console::strip_ansi_codes(
                    json["@message"].as_str().unwrap_or(line.trim_end()),
                ));
            }
        }
        news
    }

    fn read(&mut self, message: &str) -> bool {
        let progress = regex!(
            r#"(?x) ^((?:[\w.-]|\[[0-9]+\]|\["(?:[^"\\]|\\.)*"\])+) (?:\ \([^)]*deposed[^)]*\))? :\x20
            (Creating|Creation\ complete|Creation\ errored|Modifying|Modifications\ complete|Destroying
             |Destruction\ complete|Importing|Preparing\ import|Plan\ to\ import)
            (?:.*?\ \[id=(.*)\]$)?"#
        );
        let Some(found) = progress.captures(message) else {
            return false;
        };
        let sizes = [
            self.made.count(),
            self.begun.len(),
            self.changing.len(),
            self.replaced.len(),
            self.brought.len(),
            self.retried.len(),
        ];
        if sizes.iter().any(|size| *size >= MAX_RESOURCES) {
            // With no room for more evidence, none of it can be trusted to destroy by.
            self.replaced
                .extend(self.made.all().map(|(_, object)| object.address.clone()));
            self.begun.clear();
            return false;
        }
        let object = Object {
            address: found[1].to_owned(),
            id: found.get(3).map(|id| id.as_str().to_owned()),
        };
        let address = object.address.clone();
        match &found[2] {
            "Creating" => {
                self.unfinished.insert(address.clone());
                self.retried.extend(self.begun.replace(address));
            }
            "Creation errored" => drop(self.unfinished.remove(&address)),
            "Creation complete" => {
                self.unfinished.remove(&address);
                self.begun.remove(&address);
                if self.existed(&object) {
                    self.replaced.insert(address.clone());
                }
                if !self.replaced.contains(&address) {
                    self.made.add(object);
                }
            }
            "Modifying" | "Destroying" => {
                self.changing.insert(address, object);
            }
            ended @ ("Modifications complete" | "Destruction complete") => {
                let before = self
                    .changing
                    .remove(&address)
                    .unwrap_or_else(|| object.clone());
                match self.find(&before) {
                    Some(at) if ended == "Destruction complete" => self.made.remove(at),
                    Some(at) => self.made.put(at, object),
                    None if self.owns(&before) => _ = self.begun.remove(&address),
                    None if ended == "Destruction complete"
                        && !self.brought.contains(&address)
                        && self.retried.remove(&address) => {}
                    None if ended == "Destruction complete" => {
                        for serial in self
                            .made
                            .at(&address)
                            .map(|(serial, _)| serial)
                            .collect_vec()
                        {
                            self.made.remove(serial);
                        }
                        self.replaced.insert(address);
                    }
                    None => {}
                }
            }
            importing => {
                self.plant(address);
                // A plan says the others, and may yet fail.
                return importing == "Importing";
            }
        }
        true
    }

    /// The oldest created object that is `object`, at its address or moved from another.
    fn find(&self, object: &Object) -> Option<Serial> {
        if self.replaced.contains(&object.address) {
            return None;
        }
        let brought = self.brought.contains(&object.address);
        let in_place = self
            .made
            .at(&object.address)
            .find(|(_, created)| match created.id {
                Some(_) => created.id == object.id,
                None => !brought,
            });
        let mut moved = None;
        if let Some(id) = &object.id
            && !brought
        {
            let mut same_id = self.made.with_id(id);
            moved = same_id.find(|(_, created)| created.resource_type() == object.resource_type());
        }
        in_place
            .into_iter()
            .chain(moved)
            .map(|(serial, _)| serial)
            .min()
    }

    /// Whether the cell created `object`.
    pub fn owns(&self, object: &Object) -> bool {
        self.find(object).is_some()
            || (self.begun.contains(&object.address) && !self.is_foreign(object))
    }

    /// Whether the cell created an object with this id.
    pub fn created_id(&self, id: &str) -> bool {
        self.made.with_id(id).next().is_some()
    }

    /// Whether `object` is known to be from before the cell.
    fn is_foreign(&self, object: &Object) -> bool {
        self.replaced.contains(&object.address)
            || self.brought.contains(&object.address)
            || self.existed(object)
    }

    fn existed(&self, object: &Object) -> bool {
        object
            .id_fingerprint()
            .is_some_and(|id| self.existing.contains(&id))
    }

    /// A line for each thing of the cell's that exists or may exist, given the objects `in_state`.
    pub fn left(&self, in_state: &[Object]) -> Vec<String> {
        let (created, others): (Vec<_>, Vec<_>) =
            in_state.iter().partition(|object| self.owns(object));
        let known: BTreeSet<_> = created
            .iter()
            .filter_map(|object| self.find(object))
            .collect();
        let missing = self.made.all().filter(|(at, _)| !known.contains(at));
        let addresses: BTreeSet<_> = created.iter().map(|object| &object.address).collect();
        let cut_off = self
            .unfinished
            .iter()
            .filter(|address| !addresses.contains(address));
        let doubtful = others.iter().filter(|object| {
            !self.brought.contains(&object.address) || self.begun.contains(&object.address)
        });
        (created.iter().map(ToString::to_string))
            .chain(missing.map(|(_, object)| {
                format!("{object}, which is in no local state: remove it yourself")
            }))
            .chain(cut_off.map(|address| {
                format!("{address}, if its creation got that far: look for it yourself")
            }))
            .chain(doubtful.map(|object| {
                format!("{object}, which may be from before the cell: check it yourself")
            }))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const MADE: &str = "t.a: Creating...\nt.a: Creation complete after 1s [id=1]\n";

    #[rstest]
    #[case::created(MADE, "", "t.a", "1", true)]
    #[case::json(
        "{\"@message\":\"t.a[\\\"x: y\\\"]: Creation complete after 0s [id=1]\"}\n",
        "",
        "t.a[\"x: y\"]",
        "1",
        true
    )]
    #[case::coloured(
        "\x1b[1mt.a: Creation complete after 0s [id=1]\x1b[0m\r\n",
        "",
        "t.a",
        "1",
        true
    )]
    #[case::tainted("t.a: Creating...\n", "", "t.a", "1", true)]
    #[case::moved(MADE, "", "module.m.t.b[0]", "1", true)]
    #[case::new_id(
        MADE,
        "t.a: Modifying... [id=1]\nt.a: Modifications complete after 0s [id=2]\n",
        "t.a",
        "2",
        true
    )]
    #[case::imported_again(MADE, "t.a: Importing from ID \"1\"...\n", "t.a", "1", true)]
    #[case::never_heard_of("", "", "t.a", "1", false)]
    #[case::other_type_same_id(MADE, "", "u.a", "1", false)]
    #[case::other_imported_in_its_place(
        MADE,
        "t.a: Importing from ID \"2\"...\n",
        "t.a",
        "2",
        false
    )]
    #[case::imported_after_a_clash(
        "t.a: Creating...\n",
        "t.a: Importing from ID \"1\"...\n",
        "t.a",
        "1",
        false
    )]
    #[case::replaces_what_was_there(
        "t.a: Destroying... [id=0]\nt.a: Destruction complete after 0s\n",
        MADE,
        "t.a",
        "1",
        false
    )]
    #[case::replaces_its_own_tainted_object(
        "t.a: Creating...\n",
        "t.a: Creating...\nt.a: Creation complete [id=2]\nt.a: Destroying... [id=1]\nt.a: Destruction complete\n",
        "t.a",
        "2",
        true
    )]
    #[case::said_by_a_script(
        "t.b (local-exec): t.a: Creation complete after 0s [id=1]\n",
        "",
        "t.a",
        "1",
        false
    )]
    fn only_what_was_created_is_owned(
        #[case] first: &str,
        #[case] then: &str,
        #[case] address: &str,
        #[case] id: &str,
        #[case] want: bool,
    ) {
        let mut ledger = Ledger::default();
        [first, then]
            .concat()
            .as_bytes()
            .chunks(7)
            .for_each(|piece| _ = ledger.observe_stdout(piece));
        assert_eq!(
            ledger.owns(&Object {
                address: address.into(),
                id: Some(id.into())
            }),
            want
        );
    }

    #[test]
    fn what_is_created_because_a_planted_object_is_gone_is_owned() {
        let object = |id: &str| Object {
            address: "t.a".into(),
            id: Some(id.into()),
        };
        let mut ledger = Ledger::default();
        ledger.plant("t.a".into());
        assert!(!ledger.owns(&object("1")));
        ledger.observe_stdout(MADE.as_bytes());
        assert!(ledger.owns(&object("1")) && !ledger.owns(&object("0")));
    }

    #[test]
    fn the_successor_of_an_unknown_object_is_listed() {
        let mut ledger = Ledger::default();
        ledger.observe_stdout(
            format!("t.a: Destroying... [id=0]\nt.a: Destruction complete\n{MADE}").as_bytes(),
        );
        let left = ledger.left(&[Object {
            address: "t.a".into(),
            id: Some("1".into()),
        }]);
        assert_eq!(
            left,
            ["t.a [id=1], which may be from before the cell: check it yourself"]
        );
    }

    #[test]
    fn destroying_a_deposed_object_leaves_its_successor() {
        let mut ledger = Ledger::default();
        ledger.observe_stdout(MADE.as_bytes());
        ledger.observe_stdout(MADE.replace("id=1", "id=2").as_bytes());
        ledger.observe_stdout(
            b"t.a (deposed object 5f): Destroying... [id=1]\nt.a: Destruction complete after 0s\n",
        );
        assert_eq!(
            ledger.left(&[]),
            ["t.a [id=2], which is in no local state: remove it yourself"]
        );
    }
}
