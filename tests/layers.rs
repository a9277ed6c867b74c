//! Holds `src/` to two rules: no file imports from a higher layer, and no files import each other in a circle.
//!
//! A path counts as an import of the file that defines the item, whatever re-exports lie between. A glob
//! counts as an import of the module's own file.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};

/// The top-level modules, highest first. A module may import from its own row and from those below.
const LAYERS: &[&[&str]] = &[
    &["cli"],
    &["tools", "plugin"],
    &["proxy"],
    &["control", "kube_objects", "notice", "observe", "settings", "sys", "tls"],
    &["policy"],
    &["sync", "text"],
];

type Segments = Vec<String>;
/// For each file, the files that it imports from.
type Imports = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    /// The path behind each name that a `use` brings in.
    aliases: BTreeMap<String, Segments>,
    /// Every path that the module's code spells.
    paths: Vec<Segments>,
    children: Vec<(String, Option<Vec<syn::Item>>)>,
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tree: &syn::UseTree) {
        let (name, alias) = match tree {
            syn::UseTree::Path(step) => return self.add_use([path, vec![step.ident.to_string()]].concat(), &step.tree),
            syn::UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree)),
            syn::UseTree::Glob(_) => return self.paths.push([path, vec!["*".into()]].concat()),
            syn::UseTree::Name(leaf) => (&leaf.ident, None),
            syn::UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        self.aliases.insert(alias.unwrap_or_else(|| path.last().unwrap().clone()), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Vec::new(), &item.tree);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let is_test = |attribute: &syn::Attribute| attribute.parse_args::<syn::Ident>().is_ok_and(|cfg| cfg == "test");
        if !item.attrs.iter().any(is_test) {
            self.children.push((item.ident.to_string(), item.content.as_ref().map(|(_, items)| items.clone())));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// syn leaves the arguments of macros and attributes unparsed.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let mut path = Vec::new();
        let mut follows_colons = false;
        for token in tokens.clone() {
            match &token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => follows_colons |= mark.spacing() == Spacing::Joint,
                _ if !std::mem::take(&mut follows_colons) => self.paths.push(std::mem::take(&mut path)),
                _ => {}
            }
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
                _ => {}
            }
        }
        self.paths.push(path);
    }
}

/// What a path leads to: a module itself, or an item that the module defines.
enum Resolved {
    Module(Segments),
    ItemOf(Segments),
}

/// Every module, by its path from the crate's root.
#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn load(&mut self, src: &Path, path: Segments, file: PathBuf, inline: Option<Vec<syn::Item>>) {
        let items =
            inline.unwrap_or_else(|| syn::parse_file(&fs::read_to_string(src.join(&file)).unwrap()).unwrap().items);
        let mut module = Module { file, ..Module::default() };
        items.iter().for_each(|item| module.visit_item(item));
        for (name, inline) in std::mem::take(&mut module.children) {
            let child = [&path[..], &[name]].concat();
            let stem = PathBuf::from(child.join("/"));
            let own_file =
                [stem.with_extension("rs"), stem.join("mod.rs")].into_iter().find(|it| src.join(it).exists());
            self.load(src, child, own_file.unwrap_or_else(|| module.file.clone()), inline);
        }
        self.0.insert(path, module);
    }

    /// `None` for a path into another crate, or a local name. `depth` ends a loop such as `use foo::foo`.
    fn resolve(&self, from: &Segments, path: &[String], depth: u8) -> Option<Resolved> {
        let mut found = Resolved::Module(from.clone());
        for (index, name) in path.iter().enumerate() {
            let Resolved::Module(at) = found else { break };
            found = match name.as_str() {
                "crate" => Resolved::Module(Vec::new()),
                "self" => Resolved::Module(at),
                "super" => Resolved::Module(at.split_last()?.1.to_vec()),
                _ => match self.look_up(&at, name, index + 1 == path.len(), depth.checked_sub(1)?) {
                    Some(found) => found,
                    None if index == 0 || self.0[&at].aliases.contains_key(name) => return None,
                    None => Resolved::ItemOf(at),
                },
            };
        }
        Some(found)
    }

    fn look_up(&self, at: &Segments, name: &str, is_last: bool, depth: u8) -> Option<Resolved> {
        let (module, child) = (&self.0[at], [&at[..], &[name.into()]].concat());
        let alias = module.aliases.get(name);
        // In `mod run; pub use run::run;` the last segment of a path means the function.
        if self.0.contains_key(&child) && !(is_last && alias.is_some()) {
            return Some(Resolved::Module(child));
        }
        self.resolve(at, alias?, depth)
    }
}

fn imports(src: &Path) -> Imports {
    let mut library = Crate::default();
    library.load(src, Vec::new(), "lib.rs".into(), None);
    let mut imports = Imports::new();
    for (at, module) in &library.0 {
        let targets = module.paths.iter().filter_map(|path| match library.resolve(at, path, 16)? {
            Resolved::ItemOf(owner) => Some(library.0[&owner].file.clone()),
            Resolved::Module(_) => None,
        });
        imports.entry(module.file.clone()).or_default().extend(targets.filter(|target| *target != module.file));
    }
    imports
}

/// The shortest circle through each file that is in one, each circle once.
fn circles<'a>(imports: &'a Imports) -> Vec<String> {
    let shortest_from = |start: &'a PathBuf| {
        let (mut routes, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
        while let Some(route) = routes.pop_front() {
            for next in &imports[*route.last()?] {
                if next == start {
                    return Some(route);
                } else if seen.insert(next) {
                    routes.push_back([&route[..], &[next]].concat());
                }
            }
        }
        None
    };
    let describe = |mut circle: Vec<&PathBuf>| {
        let first = (0..circle.len()).min_by_key(|&index| circle[index]).unwrap();
        circle.rotate_left(first);
        circle.push(circle[0]);
        circle.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(" -> ")
    };
    imports.keys().filter_map(shortest_from).map(describe).collect::<BTreeSet<_>>().into_iter().collect()
}

fn upward_imports(imports: &Imports) -> Vec<String> {
    let layer = |file: &Path| {
        let top = file.with_extension("").iter().next().unwrap().to_str().unwrap().to_owned();
        let row = LAYERS.iter().position(|row| top == "lib" || row.contains(&top.as_str()));
        row.unwrap_or_else(|| panic!("add `{top}` to LAYERS"))
    };
    let pairs = imports.iter().flat_map(|(file, targets)| targets.iter().map(move |target| (file, target)));
    let upward = pairs.filter(|(file, target)| layer(target) < layer(file));
    upward.map(|(file, target)| format!("{} -> {}", file.display(), target.display())).collect()
}

static OUR_IMPORTS: LazyLock<Imports> = LazyLock::new(|| imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")));

#[test]
fn no_files_import_each_other_in_a_circle() {
    let found = circles(&OUR_IMPORTS);
    assert!(found.is_empty(), "move what these files share into a file of its own:\n{}", found.join("\n"));
}

#[test]
fn no_file_imports_from_a_higher_layer() {
    let found = upward_imports(&OUR_IMPORTS);
    assert!(found.is_empty(), "these imports go up the layers:\n{}", found.join("\n"));
}

#[test]
fn imports_are_found_through_re_exports_aliases_and_macros() {
    let src = tempfile::tempdir().unwrap();
    fs::create_dir(src.path().join("tls")).unwrap();
    for (file, code) in [
        ("lib.rs", "mod cli; mod text; mod tls;"),
        ("cli.rs", "use crate::tls::{self as secure}; pub fn run() { secure::Key::new(); }"),
        ("tls/mod.rs", "mod key; mod pem; pub use key::Key;"),
        ("tls/key.rs", r#"pub struct Key; fn show() { println!("{}", super::pem::NAME); }"#),
        ("tls/pem.rs", "use super::Key; use std::fmt; #[cfg(test)] mod tests { use crate::cli::run; }"),
        ("text.rs", "fn up() { crate::cli::run() }"),
    ] {
        fs::write(src.path().join(file), code).unwrap();
    }
    let imports = imports(src.path());
    assert_eq!(imports[Path::new("cli.rs")], BTreeSet::from(["tls/key.rs".into()]));
    assert_eq!(circles(&imports), ["tls/key.rs -> tls/pem.rs -> tls/key.rs"]);
    assert_eq!(upward_imports(&imports), ["text.rs -> cli.rs"]);
}
