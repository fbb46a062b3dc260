//! Reads manifests as kubectl does.

pub(crate) mod apply;
mod lines;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, UserMessageFormatter, budget, options};

/// A file may be ten times as large as what the API server accepts in one request.
const MAX_BYTES: usize = 32 << 20;
const MAX_DEPTH: usize = 64;
const MAX_NODES: usize = 2_000_000;

/// One object, and where it was read.
#[derive(Debug)]
pub(crate) struct ManifestObject {
    pub(crate) object: Value,
    source: Rc<ManifestSource>,
    /// The index of the source's document that holds the object.
    document: usize,
    /// The path from the document's root to the object, if the object is an item of a list.
    prefix: String,
}

/// YAML documents, or one JSON value.
#[derive(Debug)]
struct ManifestSource {
    file: String,
    text: String,
    lines_before: usize,
}

impl ManifestObject {
    /// Returns `file:line` for a field such as `spec.containers[0].name`, or for its nearest parent that exists.
    pub(crate) fn place_of(&self, field: &str) -> String {
        let line = lines::find(&self.source.text, self.document, &format!("{}{field}", self.prefix));
        format!("{}:{}", self.source.file, self.source.lines_before + line.unwrap_or(1))
    }

    fn required(&self, pointer: &str) -> Result<&str> {
        let field = pointer[1..].replace('/', ".");
        let value = self.object.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
        value.with_context(|| format!("{}: {field}: must be set, to a string", self.place_of(&field)))
    }

    pub(crate) fn name(&self) -> Result<&str> {
        let name = self.required("/metadata/name")?;
        if !refit_api::names::is_dns_subdomain(name) {
            bail!("{}: metadata.name: {name:?} is not a valid name", self.place_of("metadata.name"));
        }
        Ok(name)
    }

    /// Adds the object to `manifests`, or adds its items if it is a list.
    fn unpack(mut self, manifests: &mut Vec<ManifestObject>) -> Result<()> {
        if !self.object.is_object() {
            bail!("{}: expected an object with an apiVersion and a kind", self.place_of(""));
        }
        let item_kind = self.required("/kind")?.strip_suffix("List").map(String::from);
        let api_version = self.required("/apiVersion")?.to_owned();
        let Some(item_kind) = item_kind.filter(|_| self.object.get("items").is_some()) else {
            manifests.push(self);
            return Ok(());
        };
        let items = match self.object["items"].take() {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            _ => bail!("{}: items: must be a list", self.place_of("items")),
        };
        for (at, mut object) in items.into_iter().enumerate() {
            // The items of a typed list may leave their type out.
            if let Some(fields) = object.as_object_mut().filter(|_| !item_kind.is_empty()) {
                fields.entry("kind").or_insert(item_kind.as_str().into());
                fields.entry("apiVersion").or_insert(api_version.as_str().into());
            }
            let prefix = format!("{}items[{at}].", self.prefix);
            ManifestObject { object, source: self.source.clone(), document: self.document, prefix }
                .unpack(manifests)?;
        }
        Ok(())
    }
}

/// Reads files, folders, and `-` for standard input.
pub(crate) fn read(paths: &[PathBuf], is_recursive: bool) -> Result<Vec<ManifestObject>> {
    let mut manifests = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            manifests.extend(parse("stdin", std::io::stdin())?);
        } else if path.is_dir() {
            manifests.extend(read(&entries(path, is_recursive)?, is_recursive)?);
        } else {
            let name = path.display().to_string();
            ensure!(!name.contains("://"), "{name}: URLs are not fetched; pipe the manifest to -f -");
            manifests.extend(parse(&name, File::open(path).with_context(|| name.clone())?)?);
        }
    }
    Ok(manifests)
}

fn entries(folder: &Path, with_folders: bool) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let (entry, extensions) = (entry?, ["yaml", "yml", "json"]);
        let is_manifest =
            entry.path().extension().is_some_and(|own| extensions.iter().any(|known| own == *known));
        // A link to a folder is not followed, since it may lead back here.
        if (with_folders && entry.file_type()?.is_dir()) || (is_manifest && entry.path().is_file()) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn parse(file: &str, input: impl Read) -> Result<Vec<ManifestObject>> {
    let mut bytes = Vec::new();
    input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).with_context(|| file.to_owned())?;
    ensure!(bytes.len() <= MAX_BYTES, "{file}: it is larger than {} MiB", MAX_BYTES >> 20);
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let line = 1 + text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
        bail!("{file}:{line}: this is not UTF-8, or UTF-16 with a byte-order mark");
    }
    let mut manifests = Vec::new();
    for (source, objects) in json_values(file, &text).map_or_else(|| yaml_documents(file, &text), Ok)? {
        let source = Rc::new(source);
        for (document, object) in objects.into_iter().enumerate().filter(|(_, object)| !object.is_null()) {
            ManifestObject { object, source: source.clone(), document, prefix: String::new() }
                .unpack(&mut manifests)?;
        }
    }
    Ok(manifests)
}

/// Parses the text as JSON objects, which unlike YAML documents may follow each other with no separator.
fn json_values(file: &str, text: &str) -> Option<Vec<(ManifestSource, Vec<Value>)>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut found, mut start, mut lines_before) = (Vec::new(), 0, 0);
    while let Some(value) = stream.next() {
        let object = value.ok().filter(Value::is_object)?;
        let own = &text[start..stream.byte_offset()];
        found.push((ManifestSource { file: file.into(), text: own.into(), lines_before }, vec![object]));
        (start, lines_before) = (stream.byte_offset(), lines_before + own.matches('\n').count());
    }
    Some(found)
}

fn yaml_documents(file: &str, text: &str) -> Result<Vec<(ManifestSource, Vec<Value>)>> {
    let objects = yaml(text).map_err(|error| {
        let line = error.location().map(|place| format!(":{}", place.line())).unwrap_or_default();
        anyhow!("{file}{line}: {}", error.render_with_formatter(&UserMessageFormatter))
    })?;
    Ok(vec![(ManifestSource { file: file.into(), text: text.into(), lines_before: 0 }, objects)])
}

fn yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, serde_saphyr::Error> {
    let options = options! {
        budget: budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_documents: MAX_NODES,
            enforce_alias_anchor_ratio: false,
        },
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options)
}
