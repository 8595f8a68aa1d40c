//! The import order that `src/lib.rs` states.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use syn::{UseTree, visit::Visit};

use crate::harness::project;

/// The names from the crate's root down to a module or an item.
type Route = Vec<String>;

/// What one file says, outside its tests.
#[derive(Default)]
struct Mentions {
    paths: Vec<Route>,
}

impl Mentions {
    fn add_tree(&mut self, mut prefix: Route, tree: &UseTree) {
        match tree {
            UseTree::Group(group) => return group.items.iter().for_each(|item| self.add_tree(prefix.clone(), item)),
            UseTree::Path(path) => return self.add_tree([prefix, vec![path.ident.to_string()]].concat(), &path.tree),
            UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
                prefix.push(ident.to_string())
            }
            UseTree::Glob(_) => {}
        }
        self.paths.push(prefix);
    }
}

impl Visit<'_> for Mentions {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_tree(Route::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

/// The files that each file imports. A folder's `mod.rs` imports the files that it declares.
fn imports(sources: &BTreeMap<Route, String>) -> BTreeMap<Route, BTreeSet<Route>> {
    let of_file = |(file, text): (&Route, &String)| {
        let (mut mentions, syntax) = (Mentions::default(), syn::parse_file(text).unwrap());
        mentions.visit_file(&syntax);
        let resolve = |path: &Route| {
            let ups = path.iter().take_while(|name| *name == "super").count();
            let mut route = match &*path[0] {
                "crate" => path[1..].to_vec(),
                "super" => [&file[..file.len() - ups], &path[ups..]].concat(),
                _ => return None,
            };
            while !sources.contains_key(&route) {
                route.pop();
            }
            Some(route)
        };
        let is_declared = |other: &&Route| {
            other.split_last().is_some_and(|(name, folder)| {
                folder == file && !text.contains(&format!("#[cfg(test)]\npub mod {name};"))
            })
        };
        let found = mentions.paths.iter().filter_map(resolve).chain(sources.keys().filter(is_declared).cloned());
        (file.clone(), found.filter(|other| other != file).collect())
    };
    sources.iter().map(of_file).collect()
}

/// The files that lie on a ring of imports, or that lead to one.
fn in_rings(mut imports: BTreeMap<Route, BTreeSet<Route>>) -> Vec<String> {
    while let Some(free) =
        imports.iter().find(|(_, targets)| targets.iter().all(|target| !imports.contains_key(target)))
    {
        imports.remove(&free.0.clone());
    }
    imports.keys().map(|file| file.join("::")).collect()
}

fn sources() -> BTreeMap<Route, String> {
    let files = walkdir::WalkDir::new(project("src")).into_iter().map(|entry| entry.unwrap().into_path());
    let route = |file: &std::path::Path| {
        let names = file.strip_prefix(project("src")).unwrap().with_extension("");
        names.iter().map(|name| name.display().to_string()).filter(|name| name != "mod" && name != "lib").collect()
    };
    let is_source = |file: &std::path::PathBuf| file.extension() == Some("rs".as_ref()) && !file.ends_with("main.rs");
    files.filter(is_source).map(|file| (route(&file), fs::read_to_string(file).unwrap())).collect()
}

#[test]
fn a_module_imports_only_those_listed_before_it() {
    let sources = sources();
    let lists = sources[&Route::new()]
        .lines()
        .filter_map(|line| line.strip_prefix("//! ")?.split_once(". `"))
        .filter(|(number, _)| number.parse::<u8>().is_ok());
    let order: Vec<&str> = lists.flat_map(|(_, names)| names.trim_end_matches('`').split("`, `")).collect();
    let rank = |file: &Route| {
        order.iter().position(|name| *name == file[0]).unwrap_or_else(|| panic!("lib.rs does not list {}", file[0]))
    };
    for (file, targets) in imports(&sources).iter().filter(|(file, _)| !file.is_empty()) {
        targets.iter().for_each(|target| assert!(rank(target) <= rank(file), "{file:?} imports {target:?}"));
    }
}

#[test]
fn no_files_import_each_other() {
    let mut sources = sources();
    assert_eq!(in_rings(imports(&sources)), [] as [&str; 0]);
    sources.get_mut(&vec!["text".to_owned()]).unwrap().push_str("fn ring(_: crate::key::UserKey) {}");
    assert!(in_rings(imports(&sources)).contains(&"text".to_owned()));
}

#[test]
fn anyhow_stays_in_the_command_line() {
    let sources = sources();
    let users: BTreeSet<_> =
        sources.iter().filter(|(_, text)| text.contains("anyhow")).map(|(file, _)| &*file[0]).collect();
    assert_eq!(users, ["cli"].into());
}
