//! The snippet that makes the tool which applies an object leave a contested field alone.

use serde_json::{Value as Json, json};

use super::model::{Finding, Fix};
use crate::{
    change::{PathPart, parts_of},
    pattern::Pattern,
    software::{PROGRAMS, Program, Recipe, Role},
    write::{ManagedBy, Writer},
};

pub fn of(finding: &Finding) -> Option<Fix> {
    let is_contested_claim =
        finding.also_managed_by.iter().any(|other| finding.managed_by.as_ref().is_some_and(|it| it.tool == other.tool));
    let is_about_status = finding.field().is_none_or(|field| field.starts_with("status"));
    if finding.pattern != Pattern::Fight || is_about_status || (is_contested_claim && finding.object_count == 1) {
        return None;
    }
    let writers = || finding.writers.iter().map(|entry| &entry.writer);
    let takes_part = |program: &Program| writers().any(|writer| writer.caller().runs(program));
    // A tool may write under any name. Against an autoscaler, the side that is not known as another tool is taken for it.
    let is_scaler = |writer: &Writer| writer.is(Role::Autoscaler) || writer.is(Role::Platform);
    let has_stranger = writers().any(is_scaler)
        && writers().any(|writer| !is_scaler(writer))
        && !writers().any(|writer| writer.is(Role::Applier) || writer.manager.as_deref().is_some_and(has_own_recipe));
    let applies = |(program, recipe): (&Program, &Recipe)| {
        let owner = finding.owners().find(|owner| recipe.kind.as_deref() == Some(&owner.kind));
        let is_its = match &recipe.managers {
            Some(managers) => {
                writers().filter_map(|writer| writer.manager.as_deref()).any(|name| managers.matches(name))
            }
            None => owner.is_some() && (takes_part(program) || has_stranger),
        };
        (is_its && recipe.field.as_deref().is_none_or(|field| finding.field() == Some(field)))
            .then(|| filled(recipe, finding, owner))?
    };
    PROGRAMS.iter().flat_map(|program| program.fixes.iter().map(move |recipe| (program, recipe))).find_map(applies)
}

fn has_own_recipe(manager: &str) -> bool {
    PROGRAMS
        .iter()
        .flat_map(|program| &program.fixes)
        .any(|recipe| recipe.managers.as_ref().is_some_and(|it| it.matches(manager)))
}

/// Values go in as JSON, which is YAML too, and in one pass, so that no name is taken for a placeholder.
fn filled(recipe: &Recipe, finding: &Finding, owner: Option<&ManagedBy>) -> Option<Fix> {
    let mut pointers: Vec<_> = finding.fields.iter().filter_map(|field| pointer(&field.path, finding)).collect();
    pointers.dedup();
    pointers.first()?;
    let object = &finding.object;
    let values = json!({
        "apiVersion": object.api_version(), "group": object.group, "kind": object.kind,
        "namespace": object.namespace, "name": object.name, "pointers": pointers,
    });
    let mut pieces = recipe.snippet.split('{');
    let mut snippet = pieces.next()?.to_owned();
    for piece in pieces {
        snippet += &match piece.split_once('}').and_then(|(key, rest)| Some((values.get(key)?, rest))) {
            Some((value, rest)) => format!("{value}{rest}"),
            None => format!("{{{piece}"),
        };
    }
    Some(Fix { place: recipe.place.replace("{owner}", &owner.map(ManagedBy::place).unwrap_or_default()), snippet })
}

/// A JSON pointer names list items by position, which only the evidence's patches know. Without that it ends at the list.
fn pointer(path: &str, finding: &Finding) -> Option<String> {
    let escaped = |key: &str| {
        Some(serde_json::from_str::<String>(&format!("\"{key}\"")).ok()?.replace('~', "~0").replace('/', "~1"))
    };
    let steps: Vec<_> =
        parts_of(path).map(|(part, _)| if let PathPart::Key(key) = part { escaped(key) } else { None }).collect();
    let fits = |known: &&str| {
        let known: Vec<_> = known.split('/').skip(1).collect();
        known.len() == steps.len()
            && steps.iter().zip(known).all(|(step, known)| step.as_deref().is_none_or(|key| key == known))
    };
    let patched = finding
        .evidence
        .iter()
        .flat_map(|evidence| &evidence.patch)
        .filter_map(|operation| operation.get("path").and_then(Json::as_str));
    match patched.rev().find(fits).filter(|_| steps.last().is_some_and(Option::is_some)) {
        Some(known) => Some(known.into()),
        None => Some(steps.iter().map_while(|step| Some(format!("/{}", step.as_ref()?))).collect())
            .filter(|it: &String| !it.is_empty()),
    }
}
