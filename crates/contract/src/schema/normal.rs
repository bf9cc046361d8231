//! A schema with its references followed and each node simplified.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::dialect::Dialect;
use super::{Schema, keywords, simplify};
use crate::json::compact;

/// Keywords that make a node's meaning depend on where it stands, so that no rewrite is safe.
const POSITIONAL: [&str; 6] =
    ["unevaluatedProperties", "unevaluatedItems", "$anchor", "$dynamicAnchor", "$dynamicRef", "$recursiveRef"];

/// References can multiply a schema's size, so following them may add only so much.
const GROWTH: usize = 32;
const MAX_DEPTH: usize = 160;

/// A schema in normal form, in which equivalent spellings compare equal.
#[derive(Default)]
pub(super) struct NormalForm {
    pub(super) root: Value,
    /// The targets of references that lead back to themselves, and therefore stay references.
    pub(super) recursive: BTreeMap<String, Value>,
    pub(super) followed: BTreeSet<String>,
    /// Definitions that nothing refers to, as written, by JSON pointer.
    pub(super) unused: BTreeMap<String, Value>,
    pub(super) keywords: BTreeSet<String>,
    /// The schema could not be normalised, so a change cannot be classed as stricter or looser.
    pub(super) is_literal: bool,
}

impl NormalForm {
    /// `None` where rewriting is not known to be safe, or would take too long.
    pub(super) fn of(schema: &Value) -> Option<Self> {
        let mut rewriter = Rewriter {
            document: schema,
            dialect: Dialect::of(schema),
            open: vec!["#".to_owned()],
            budget: GROWTH * compact(schema).len(),
            normal: Self::default(),
        };
        let mut root = Self::literal(schema).root;
        let mut unused = BTreeMap::new();
        let containers = ["$defs", "definitions"].into_iter().filter(|key| schema[*key].is_object());
        for key in containers {
            if let Some(Value::Object(definitions)) = root.as_object_mut()?.remove(key) {
                let pointer = |name: &str| format!("/{key}/{}", name.replace('~', "~0").replace('/', "~1"));
                unused.extend(definitions.into_iter().map(|(name, definition)| (pointer(&name), definition)));
            }
        }
        rewriter.rewrite(&mut root, 0)?;
        let mut normal = rewriter.normal;
        if let Some(whole) = normal.recursive.get_mut("#") {
            *whole = root.clone();
        }
        unused.retain(|pointer, _| !normal.followed.contains(&format!("#{pointer}")));
        Some(Self { root, unused, ..normal })
    }

    pub(super) fn literal(schema: &Value) -> Self {
        let mut root = schema.clone();
        if let Some(members) = root.as_object_mut() {
            members.remove("$schema");
        }
        Self { root, is_literal: true, ..Self::default() }
    }

    /// Whether a wider part always makes a wider whole. Negation reached through recursion can turn that round.
    pub(super) fn is_monotone(&self) -> bool {
        let negates = ["not", "if", "oneOf", "maxContains"].iter().any(|keyword| self.keywords.contains(*keyword));
        !self.is_literal && (self.recursive.is_empty() || !negates)
    }
}

struct Rewriter<'a> {
    document: &'a Value,
    dialect: Option<Dialect>,
    /// The references being followed.
    open: Vec<String>,
    budget: usize,
    normal: NormalForm,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, node: &mut Value, depth: usize) -> Option<()> {
        if *node == true {
            *node = json!({});
        }
        let Some(schema) = node.as_object_mut() else { return Some(()) };
        self.survey(schema, depth)?;
        for (keyword, value) in schema.iter_mut().filter(|(keyword, _)| !keywords::is_definitions(keyword)) {
            keywords::subschemas(keyword, value).into_iter().try_for_each(|inner| self.rewrite(inner, depth + 1))?;
        }
        if let Some(reference) = schema.remove("$ref") {
            let target = self.follow(reference.as_str()?, depth)?;
            schema.entry("allOf").or_insert(json!([])).as_array_mut()?.push(target);
        }
        simplify::simplify(node);
        Some(())
    }

    /// Notes the keywords in use, and gives up on those that forbid rewriting.
    fn survey(&mut self, schema: &Schema, depth: usize) -> Option<()> {
        let has = |keyword: &str| schema.contains_key(keyword);
        let is_before = |dialect| self.dialect.is_none_or(|own| own < dialect);
        let has_siblings = has("$ref") && schema.keys().any(|key| key != "$ref" && keywords::constrains(key));
        let is_flag = |keyword: &str| schema.get(keyword).is_some_and(Value::is_boolean);
        let is_unsafe = depth > MAX_DEPTH
            || POSITIONAL.iter().any(|keyword| has(keyword))
            || (depth > 0 && (has("$id") || has("$schema") || (has("id") && is_before(Dialect::Draft6))))
            || (has_siblings && is_before(Dialect::Draft2019))
            || (has("const") && self.dialect == Some(Dialect::Draft4))
            || is_flag("exclusiveMinimum")
            || is_flag("exclusiveMaximum");
        let noted = [
            ("$ref with siblings", has_siblings),
            ("items list", schema.get("items").is_some_and(Value::is_array)),
            ("type integer", schema.get("type").is_some_and(|names| names.to_string().contains("integer"))),
        ];
        let noted = noted.into_iter().filter(|(_, applies)| *applies).map(|(note, _)| note.to_owned());
        self.normal.keywords.extend(schema.keys().cloned().chain(noted));
        (!is_unsafe).then_some(())
    }

    fn follow(&mut self, reference: &str, depth: usize) -> Option<Value> {
        let kept = json!({ "$ref": reference });
        // Another document is never fetched. A relative one may be this one under its `$id`.
        let Some(pointer) = reference.strip_prefix('#') else {
            return self.document.get("$id").is_none().then_some(kept);
        };
        if self.open.iter().any(|open| open == reference) {
            self.normal.recursive.entry(reference.to_owned()).or_default();
        }
        if self.normal.recursive.contains_key(reference) {
            return Some(kept);
        }
        // A percent sign is an escape in a URI, and not in a pointer.
        let mut target = self.document.pointer(pointer).filter(|_| !pointer.contains('%'))?.clone();
        self.budget = self.budget.checked_sub(compact(&target).len())?;
        self.normal.followed.insert(reference.to_owned());
        self.open.push(reference.to_owned());
        self.rewrite(&mut target, depth + 1)?;
        self.open.pop();
        match self.normal.recursive.get_mut(reference) {
            Some(slot) => *slot = target,
            None => return Some(target),
        }
        Some(kept)
    }
}
