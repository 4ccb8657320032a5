//! The `tfplugin5.Provider` service, for any [`Provider`].
//!
//! Plans and applies declare the legacy type system, as providers built on Terraform's SDK do. The
//! core then accepts a result that differs from the plan, which the Atlas bug depends on.

use super::messages::{self as wire, Diagnostic};
use super::model::Presence;
use super::{Attribute, Kind, Object, Provider, Resource};
use anyhow::{Context, Result};
use prost::Message;

const SEVERITY_ERROR: i32 = 1;

pub struct Service(pub Provider);

impl Service {
    /// The encoded response, or `None` for a method that the stand-ins lack.
    pub fn call(&self, method: &str, request: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(Some(match method {
            "GetSchema" => self.schema().encode_to_vec(),
            "PrepareProviderConfig" => wire::PrepareConfig::decode(request)?.encode_to_vec(),
            "ValidateResourceTypeConfig" | "Stop" => Vec::new(),
            "Configure" => self.configure(Message::decode(request)?)?.encode_to_vec(),
            "UpgradeResourceState" => self.upgrade(Message::decode(request)?)?.encode_to_vec(),
            "ReadResource" => self.read(Message::decode(request)?)?.encode_to_vec(),
            "PlanResourceChange" => self.plan(Message::decode(request)?)?.encode_to_vec(),
            "ApplyResourceChange" => self.apply(Message::decode(request)?)?.encode_to_vec(),
            "ImportResourceState" => self.import(Message::decode(request)?)?.encode_to_vec(),
            _ => return Ok(None),
        }))
    }

    fn resource(&self, name: &str) -> Result<(&dyn Resource, Vec<Attribute>)> {
        let found = self
            .0
            .resources
            .iter()
            .find(|resource| resource.name() == name);
        let resource = found
            .with_context(|| format!("no resource type {name}"))?
            .as_ref();
        Ok((resource, attributes_with_id(resource)))
    }

    fn schema(&self) -> wire::SchemaResponse {
        let resources = self.0.resources.iter().map(|resource| {
            (
                resource.name().to_owned(),
                describe(&attributes_with_id(resource.as_ref())),
            )
        });
        wire::SchemaResponse {
            provider: describe(&self.0.attributes),
            resource_schemas: resources.collect(),
        }
    }

    fn configure(&self, request: wire::ConfigureRequest) -> Result<wire::ConfigureResponse> {
        let config = Object::decode(&request.config)?.unwrap_or_default();
        let ((), diagnostics) = diagnose((self.0.configure)(&config), ());
        Ok(wire::ConfigureResponse { diagnostics })
    }

    fn upgrade(&self, request: wire::UpgradeRequest) -> Result<wire::StateResponse> {
        let (_, schema) = self.resource(&request.type_name)?;
        let state = Object::from_value(serde_json::from_slice(&request.raw_state.json)?)?;
        Ok(wire::StateResponse {
            state: Object::encode(state.as_ref(), &schema)?,
            diagnostics: Vec::new(),
        })
    }

    fn read(&self, request: wire::ReadRequest) -> Result<wire::StateResponse> {
        let (resource, schema) = self.resource(&request.type_name)?;
        let prior = Object::decode(&request.current_state)?;
        let result = prior.clone().map_or(Ok(None), |state| resource.read(state));
        let (state, diagnostics) = diagnose(result, prior);
        Ok(wire::StateResponse {
            state: Object::encode(state.as_ref(), &schema)?,
            diagnostics,
        })
    }

    fn plan(&self, request: wire::ChangeRequest) -> Result<wire::PlanResponse> {
        let (_, schema) = self.resource(&request.type_name)?;
        let mut planned = Object::decode(&request.next_state)?;
        let mut requires_replace = Vec::new();
        if let Some(planned) = &mut planned {
            let prior = Object::decode(&request.prior_state)?;
            for Attribute {
                name,
                presence,
                forces_replacement,
                ..
            } in &schema
            {
                match &prior {
                    None if *presence == Presence::Computed => planned.set_unknown(name),
                    Some(prior) if *forces_replacement && prior.get(name) != planned.get(name) => {
                        let steps = vec![wire::Step {
                            attribute_name: (*name).to_owned(),
                        }];
                        requires_replace.push(wire::AttributePath { steps });
                    }
                    _ => {}
                }
            }
        }
        Ok(wire::PlanResponse {
            planned_state: Object::encode(planned.as_ref(), &schema)?,
            requires_replace,
            legacy_type_system: true,
        })
    }

    fn apply(&self, request: wire::ChangeRequest) -> Result<wire::ApplyResponse> {
        let (resource, schema) = self.resource(&request.type_name)?;
        let prior = Object::decode(&request.prior_state)?;
        let result = match (&prior, Object::decode(&request.next_state)?) {
            (None, Some(planned)) => resource.create(planned).map(Some),
            (Some(_), Some(planned)) => resource.update(planned).map(Some),
            (Some(prior), None) => resource.delete(prior).map(|()| None),
            (None, None) => Ok(None),
        };
        let (state, diagnostics) = diagnose(result, prior);
        Ok(wire::ApplyResponse {
            new_state: Object::encode(state.as_ref(), &schema)?,
            diagnostics,
            legacy_type_system: true,
        })
    }

    fn import(&self, request: wire::ImportRequest) -> Result<wire::ImportResponse> {
        let (resource, schema) = self.resource(&request.type_name)?;
        let (found, diagnostics) = diagnose(resource.import(&request.id).map(Some), None);
        let mut resources = Vec::new();
        if found.is_some() {
            let state = Object::encode(found.as_ref(), &schema)?;
            resources.push(wire::ImportedResource {
                type_name: request.type_name,
                state,
            });
        }
        Ok(wire::ImportResponse {
            resources,
            diagnostics,
        })
    }
}

/// A provider's failure is a diagnostic beside the unchanged value, not a failed call.
fn diagnose<T>(result: Result<T>, unchanged: T) -> (T, Vec<Diagnostic>) {
    match result {
        Ok(value) => (value, Vec::new()),
        Err(error) => {
            let summary = format!("{error:#}");
            (
                unchanged,
                vec![Diagnostic {
                    severity: SEVERITY_ERROR,
                    summary,
                }],
            )
        }
    }
}

fn attributes_with_id(resource: &dyn Resource) -> Vec<Attribute> {
    let mut attributes = resource.attributes();
    attributes.push(Attribute::computed("id", Kind::Text));
    attributes
}

fn describe(attributes: &[Attribute]) -> wire::Schema {
    let attributes = attributes.iter().map(|attribute| wire::Attribute {
        name: attribute.name.to_owned(),
        type_json: match attribute.kind {
            Kind::Text => r#""string""#,
            Kind::Flag => r#""bool""#,
            Kind::TextMap => r#"["map","string"]"#,
        }
        .into(),
        required: attribute.presence == Presence::Required,
        optional: attribute.presence == Presence::Optional,
        computed: attribute.presence == Presence::Computed,
    });
    wire::Schema {
        block: wire::Block {
            attributes: attributes.collect(),
        },
    }
}
