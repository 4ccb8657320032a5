//! One HTML page that needs no other file. The template escapes all that it shows; the script, which
//! adds a cell's details and the diff, sets nothing but text; and the page's policy lets no other
//! script run and nothing be fetched.

mod heat;
mod view;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use minijinja::value::Serde;
use minijinja::{Environment, Value, context};
use sha2::{Digest, Sha256};

use self::view::Page;
use super::Report;
use crate::text::escape_control;

const SCRIPT: &str = include_str!("page.js");

pub fn render(report: &Report) -> Result<String> {
    let mut page = serde_json::to_value(Page::of(report))?;
    crate::secrets::each_string(&mut page, "", &mut |_, text| *text = escape_control(text));
    // Inside a script element only `<` can end it, and in JSON that is only ever inside a string.
    let data = serde_json::json!({ "cells": page["cells"].take(), "outcomes": page["outcomes"], "digests": page["digests"] });
    let data = data.to_string().replace('<', r"\u003c");
    let mut templates = Environment::new();
    templates.add_template("page.html", include_str!("page.html"))?;
    Ok(templates.get_template("page.html")?.render(context! {
        page => Value::from(Serde(&page)),
        data => Value::from_safe_string(data),
        style => Value::from_safe_string(include_str!("page.css").to_owned()),
        script => Value::from_safe_string(SCRIPT.to_owned()),
        script_digest => Value::from_safe_string(BASE64_STANDARD.encode(Sha256::digest(SCRIPT))),
    })?)
}
