//! Reads the YAML and JSON documents of files, folders and standard input.

use std::{
    borrow::Cow,
    collections::HashSet,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde_saphyr::DuplicateKeyPolicy;

use super::manifest::{Source, is_configuration, is_manifest, items};
use crate::{
    json::Document,
    yaml::{self, Node},
};

const MAX_FILE: u64 = 64 << 20;

/// What gave no source, each as a sentence.
#[derive(Default)]
pub struct Unread {
    pub notes: Vec<String>,
    pub errors: Vec<String>,
}

pub fn all(paths: &[PathBuf]) -> (Vec<Source>, Unread) {
    let (mut files, mut unread) = (Vec::new(), Unread::default());
    for path in paths {
        match path.is_dir().then(|| crate::files::below(path)) {
            None => files.push((path.clone(), true)),
            Some(Ok(found)) => files.extend(found.into_iter().map(|file| (file, false))),
            Some(Err(error)) => unread.errors.push(format!("cannot read {}: {error}", path.display())),
        }
    }
    let mut seen = HashSet::new();
    files.retain(|(path, _)| seen.insert(real(path)));

    let (mut read, mut patches) = (Vec::new(), HashSet::new());
    for (path, is_named) in files {
        let name = if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() };
        match documents(&path, is_named) {
            Ok(nodes) => {
                patches
                    .extend(nodes.iter().flat_map(inputs_of_kustomize).map(|patch| real(&path.with_file_name(patch))));
                read.push((name, path, nodes));
            }
            Err(Skip::Note(why)) => unread.notes.push(format!("passed over {name}: {why}")),
            Err(Skip::Error(why)) => unread.errors.push(format!("{name}: {why}")),
        }
    }
    let (mut sources, mut fruitful, mut hollow) = (Vec::new(), Vec::new(), None);
    for (file, path, nodes) in read {
        if patches.contains(&real(&path)) {
            unread.notes.push(format!(
                "passed over {file}: it is a patch or a setting of kustomize; pipe `kustomize build` to `lint -`"
            ));
        } else if !nodes.iter().any(is_manifest) {
            unread.notes.push(format!("passed over {file}: it holds no manifest"));
            let is_overlay = path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"));
            if paths.contains(&path) && (path == Path::new("-") || nodes.is_empty() || is_overlay) {
                hollow = Some(file);
            }
        } else {
            let strays = nodes.iter().filter(|node| !is_manifest(node) && !is_configuration(node));
            unread.notes.extend(strays.map(|node| {
                format!("passed over {file}:{}: a manifest needs apiVersion, kind and metadata", node.place.line)
            }));
            sources.extend(nodes.into_iter().map(|node| Source { file: file.clone(), node }));
            fruitful.extend([real(&path), path]);
        }
    }
    let is_barren = |folder: &&PathBuf| {
        folder.is_dir()
            && ![folder, &real(folder)].iter().any(|folder| fruitful.iter().any(|file| file.starts_with(folder)))
    };
    if unread.errors.is_empty() {
        unread.errors.extend(paths.iter().filter(is_barren).map(|folder| {
            let folder = folder.display();
            format!("{folder} holds no manifest to check; for an overlay, run `kustomize build {folder} | churnguard lint -`, and for a chart pipe `helm template` in")
        }));
    }
    // What a failed `helm template` leaves must not pass for a clean chart.
    if let Some(file) = hollow.filter(|_| sources.is_empty() && unread.errors.is_empty()) {
        unread
            .errors
            .push(format!("{file} holds no manifest; pipe in what `kustomize build` or `helm template` prints"));
    }
    (sources, unread)
}

enum Skip {
    Note(&'static str),
    Error(String),
}

fn documents(path: &Path, is_named: bool) -> Result<Vec<Node>, Skip> {
    const TEMPLATE: Skip = Skip::Note("it is a template; pipe `helm template` to `lint -`");
    let is_stdin = path == Path::new("-");
    let has_extension = path
        .extension()
        .is_some_and(|extension| ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)));
    if !has_extension && !is_named {
        return Err(Skip::Note("it is not YAML or JSON"));
    }
    let mut bytes = Vec::new();
    let input: io::Result<Box<dyn Read>> =
        if is_stdin { Ok(Box::new(io::stdin())) } else { File::open(path).map(|file| Box::new(file) as _) };
    input
        .and_then(|input| input.take(MAX_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| Skip::Error(format!("cannot read it: {error}")))?;
    if bytes.len() as u64 > MAX_FILE {
        return Err(Skip::Error("it is larger than 64 MiB; split it".into()));
    }
    let text = yaml::decode(&bytes);
    let is_in_chart = real(path)
        .ancestors()
        .any(|folder| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").exists());
    if is_in_chart && text.contains("{{") {
        return Err(TEMPLATE);
    }
    parse(&text).map_err(|mistake| match mistake {
        _ if !has_extension && !is_stdin && !text.contains("apiVersion") => Skip::Note("it is not YAML or JSON"),
        _ if !is_stdin && text.lines().any(|line| line.trim_start().starts_with("{{")) => TEMPLATE,
        mistake => Skip::Error(mistake.to_string()),
    })
}

pub fn parse(text: &str) -> Result<Vec<Node>, yaml::Mistake> {
    // Like kubectl: the last of two equal keys holds, and a stream may be long.
    let mut options = yaml::options();
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    if let Some(budget) = &mut options.budget {
        (budget.max_documents, budget.max_nodes, budget.max_events, budget.max_depth) =
            (1 << 20, 1 << 24, 1 << 25, 200);
    }
    yaml::documents(&separated(text).map_or(Cow::from(text), Cow::from), options)
}

/// JSON objects one after another, with the `---` between them that YAML needs.
fn separated(mut rest: &str) -> Option<String> {
    let mut stream = String::new();
    while !rest.trim().is_empty() {
        let (_, length) = Document::parse_prefix(rest.as_bytes()).ok()?;
        let (gap, value) = rest[..length].split_at(rest.len() - rest.trim_start().len());
        let lines = gap.matches('\n').count().max(usize::from(!stream.is_empty()));
        stream.extend(["\n".repeat(lines).as_str(), if stream.is_empty() { "" } else { "--- " }, value]);
        rest = &rest[length..];
    }
    Some(stream)
}

/// The files that a kustomization reads as patches, settings or data. They look like manifests, and are none.
fn inputs_of_kustomize(kustomization: &Node) -> impl Iterator<Item = &str> {
    let listed = |key| if is_manifest(kustomization) { &[] } else { items(kustomization, &[key]) };
    let settings =
        ["patches", "patchesStrategicMerge", "transformers", "generators", "validators"].into_iter().flat_map(listed);
    let data =
        ["configMapGenerator", "secretGenerator"].into_iter().flat_map(listed).flat_map(|it| items(it, &["files"]));
    settings.chain(data).filter_map(|entry| entry.get("path").unwrap_or(entry).as_str()?.rsplit('=').next())
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
