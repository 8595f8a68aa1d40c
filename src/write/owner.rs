//! Which Application, Kustomization or release manages an object, by the marks that such tools leave.

use std::{collections::BTreeMap, fmt};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::{body::Body, writer::Writer};
use crate::{
    json::Value,
    software::{Caller, Mark, PROGRAMS, Program},
    text::shortened,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ManagedBy {
    pub tool: CompactString,
    pub kind: CompactString,
    /// Empty where the mark does not say.
    pub namespace: CompactString,
    pub name: CompactString,
    /// The field that it was read from.
    #[serde(skip)]
    pub path: [&'static str; 2],
}

impl Body<'_> {
    /// `writer` wrote it, or is about to.
    pub fn managed_by(&self, writer: &Writer) -> Vec<ManagedBy> {
        let (mut found, mut covered) = (Vec::<ManagedBy>::new(), None);
        if self.metadata.labels.is_none() && self.metadata.annotations.is_none() {
            return found;
        }
        for (program, mark) in PROGRAMS.iter().flat_map(|program| program.marks.iter().map(move |mark| (program, mark)))
        {
            let is_news = covered != Some(&mark.tool) && found.iter().all(|known| known.kind != mark.kind);
            if let Some(managed_by) =
                self.read(mark).filter(|_| is_news && (!mark.needs_writer || self.was_written_by(program, writer)))
            {
                found.push(managed_by);
                covered = mark.runs.as_ref().or(covered);
            }
        }
        found
    }

    /// The labels that tell which version of a program or a chart it comes from.
    pub fn versions(&self) -> BTreeMap<String, String> {
        let version =
            |key: &String| Some((key.clone(), shortened(&self.metadata.labels?.get(key)?.as_str()?, 64).into()));
        PROGRAMS.iter().flat_map(|program| &program.version_labels).filter_map(version).collect()
    }

    fn read(&self, mark: &'static Mark) -> Option<ManagedBy> {
        let (map, path) = match (&mark.label, &mark.annotation) {
            (Some(key), _) => (self.metadata.labels?, ["labels", key]),
            (None, key) => (self.metadata.annotations?, ["annotations", key.as_deref()?]),
        };
        let value = map.get(path[1])?.as_str()?;
        let value = mark.before.map_or(Some(&*value), |end| Some(value.split_once(end)?.0))?;
        let (namespace, name) = mark.joined_by.and_then(|joint| value.split_once(joint)).unwrap_or(("", value));
        let namespace = mark.namespace.as_ref().map_or(namespace.into(), |key| map.string(key));
        let [namespace, name] = [&*namespace, name].map(|text| CompactString::from(shortened(text, 253)));
        (!name.is_empty()).then(|| ManagedBy {
            tool: mark.tool.as_str().into(),
            kind: mark.kind.as_str().into(),
            namespace,
            name,
            path,
        })
    }

    fn was_written_by(&self, program: &Program, writer: &Writer) -> bool {
        let is_its = |entry: Value<'_>| {
            Caller::<&str> { user: "", manager: Some(&entry.string("manager")), groups: &[] }.runs(program)
        };
        writer.caller().runs(program) || self.metadata.managed_fields.into_iter().flat_map(Value::children).any(is_its)
    }
}

impl ManagedBy {
    pub fn is(&self, other: &Self) -> bool {
        (&self.kind, &self.namespace, &self.name) == (&other.kind, &other.namespace, &other.name)
    }

    /// `namespace/name`, or the name alone.
    pub fn place(&self) -> String {
        if self.namespace.is_empty() { self.name.to_string() } else { format!("{}/{}", self.namespace, self.name) }
    }
}

impl fmt::Display for ManagedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.tool, self.kind, self.place())
    }
}
