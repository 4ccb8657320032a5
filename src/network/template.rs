//! The parts of a request that routes match on and templates echo.
//!
//! Routes are a stranger's code and run on the host, so each part is parsed only once, and the bytes
//! that they search and echo are limited.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use serde_json::Value;

use super::message::Request;
use crate::scenario::{Filling, Placeholder, Template, TextMatch};

/// Once routes have echoed this many bytes, further echoes are empty.
const MAX_ECHO: usize = 16 << 20;
/// How much of a body a route searches.
const MAX_SEARCHED: usize = 1 << 20;
/// Once routes have searched this many bytes, no further search finds anything.
const MAX_SEARCHED_IN_ALL: usize = 256 << 20;
/// A longer body has no fields to echo. Parsed, it can take thirty times its size.
const MAX_PARSED: usize = 4 << 20;

/// Values by name: those of a query, a form or a path.
pub type Fields = HashMap<String, String>;
/// The mocks' state. It holds bytes, since a route may store a body that is not text.
pub type StoredValues = HashMap<Vec<u8>, Vec<u8>>;

/// One request, with the parts parsed so far and the bytes used so far.
pub struct TemplateContext<'a> {
    pub request: &'a Request,
    json: OnceCell<Value>,
    form: OnceCell<Fields>,
    query: OnceCell<Fields>,
    echoed: Cell<usize>,
    searched: Cell<usize>,
}

/// Parses a query or a form. If a name repeats, its first value counts.
fn fields(encoded: &[u8]) -> Fields {
    let pairs: Vec<_> = url::form_urlencoded::parse(encoded).into_owned().collect();
    pairs.into_iter().rev().collect()
}

impl<'a> TemplateContext<'a> {
    pub fn new(request: &'a Request) -> Self {
        let (json, form, query, echoed, searched) = Default::default();
        Self {
            request,
            json,
            form,
            query,
            echoed,
            searched,
        }
    }

    pub fn query(&self, name: &str) -> Option<&String> {
        self.query
            .get_or_init(|| fields(self.request.head.uri.query().unwrap_or_default().as_bytes()))
            .get(name)
    }

    pub fn header_has(&self, name: &str, want: &TextMatch) -> bool {
        self.search(|| self.request.header(name), want)
    }

    pub fn body_has(&self, want: &TextMatch) -> bool {
        self.search(|| Some(self.request.start(MAX_SEARCHED)), want)
    }

    fn search<T: AsRef<str>>(&self, text: impl FnOnce() -> Option<T>, want: &TextMatch) -> bool {
        if self.searched.get() >= MAX_SEARCHED_IN_ALL {
            return false;
        }
        let Some(text) = text() else {
            return false;
        };
        self.searched
            .update(|searched| searched + text.as_ref().len());
        want.finds(text.as_ref())
    }

    /// Fills `template` in from the request, the `params` of its path, and the mocks' `state`.
    pub fn render(&self, template: &Template, params: &Fields, state: &StoredValues) -> Vec<u8> {
        let request = self.request;
        let body = if request.body.len() <= MAX_PARSED {
            &request.body[..]
        } else {
            &[]
        };
        let look_up = |echo: Placeholder| {
            let text = match echo {
                Placeholder::Json(path) => {
                    let json = self
                        .json
                        .get_or_init(|| serde_json::from_slice(body).unwrap_or_default());
                    let value = json.pointer(&format!("/{}", path.replace('.', "/")))?;
                    return Some(Filling::Json(value.clone()));
                }
                Placeholder::Method => request.head.method.to_string(),
                Placeholder::Host => request.host.clone(),
                Placeholder::Path => request.head.uri.path().to_owned(),
                Placeholder::Body => {
                    let start = &request.body[..request.body.len().min(MAX_ECHO)];
                    return Some(Filling::Bytes(start.to_vec()));
                }
                Placeholder::Param(name) => params.get(name)?.clone(),
                Placeholder::Query(name) => self.query(name)?.clone(),
                Placeholder::Header(name) => request.header(name)?,
                Placeholder::Form(name) => {
                    self.form.get_or_init(|| fields(body)).get(name)?.clone()
                }
                Placeholder::State(name) => {
                    return state.get(name.as_bytes()).cloned().map(Filling::Bytes);
                }
            };
            Some(Filling::Bytes(text.into_bytes()))
        };
        template.render(|echo| {
            if self.echoed.get() >= MAX_ECHO {
                return None;
            }
            let value = look_up(echo)?;
            let size = match &value {
                Filling::Bytes(bytes) => bytes.len(),
                Filling::Json(json) => json.to_string().len(),
            };
            self.echoed.update(|echoed| echoed + size);
            Some(value)
        })
    }
}
