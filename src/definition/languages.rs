//! Texts in several languages, and which of them a caller gets.

use std::borrow::Cow;

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{CREATE, CaseType, rewritten, subschemas_of};

const ENGLISH: &str = "en";
/// Each keyword of a schema that is for people, with the one that has its translations.
const TRANSLATED_KEYWORDS: [(&str, &str); 2] =
    [("title", "x-titles"), ("description", "x-descriptions")];
const LABELS: &str = "x-labels";
const MAX_PREFERENCES: usize = 16;

/// Plain text, or a map by language. As a `str` it is its first.
#[derive(Debug, Clone, PartialEq)]
pub enum Text {
    Plain(String),
    ByLanguage(IndexMap<String, String>),
}

impl Text {
    pub fn in_language(&self, language: &str) -> &str {
        match self {
            Self::ByLanguage(texts) if let Some(text) = texts.get(language) => text,
            _ => self,
        }
    }

    fn languages<'a>(&'a self, own: &'a str) -> Vec<&'a str> {
        match self {
            Self::Plain(_) => vec![own],
            Self::ByLanguage(texts) => texts.keys().map(String::as_str).collect(),
        }
    }
}

impl std::ops::Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Plain(text) => text,
            Self::ByLanguage(texts) => texts.values().next().map_or("", String::as_str),
        }
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PlainOrMap)
    }
}

struct PlainOrMap;

/// A title such as `2027` is text too.
macro_rules! scalars {
    ($($visit:ident($type:ty)),*) => {
        $(fn $visit<E: de::Error>(self, scalar: $type) -> Result<Text, E> {
            Ok(Text::Plain(scalar.to_string()))
        })*
    };
}

impl<'de> de::Visitor<'de> for PlainOrMap {
    type Value = Text;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("text, or texts by language such as `{en: Permit, nl: Vergunning}`")
    }

    scalars!(
        visit_str(&str),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64)
    );

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Text, A::Error> {
        let texts = IndexMap::<String, String>::deserialize(MapAccessDeserializer::new(map))?;
        if texts.is_empty() || !texts.keys().all(|language| is_language(language)) {
            return Err(de::Error::custom(
                "write each text under a language such as `en` or `de-CH`",
            ));
        }
        Ok(Text::ByLanguage(texts))
    }
}

impl JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "object"], "additionalProperties": {"type": "string"}})
    }
}

fn is_language(tag: &str) -> bool {
    let is_subtag = |part: &str| {
        (1..=8).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    matches!(primary(tag).len(), 2 | 3) && tag.split('-').all(is_subtag)
}

fn primary(tag: &str) -> &str {
    tag.split('-').next().unwrap_or(tag)
}

/// The languages of an `Accept-Language`, most wanted first (RFC 9110, 12.5.4).
pub fn preferred_languages(header: &str) -> Vec<String> {
    let weighed = header.split(',').take(MAX_PREFERENCES).filter_map(|item| {
        let (tag, weight) = item.split_once(';').unwrap_or((item, "q=1"));
        let weight: f32 = weight.split_once('=')?.1.trim().parse().ok()?;
        (weight > 0.0 && is_language(tag.trim())).then_some((tag.trim(), weight))
    });
    weighed
        .sorted_by(|a, b| b.1.total_cmp(&a.1))
        .map(|(tag, _)| tag.to_owned())
        .collect()
}

impl CaseType {
    pub fn own_language(&self) -> &str {
        self.own_language.as_deref().unwrap_or(ENGLISH)
    }

    pub fn languages(&self) -> &[String] {
        &self.languages
    }

    /// The first of the preferred languages that it has, be it in another region's form, and else its own.
    pub fn language_for(&self, preferred: &[String]) -> &str {
        let found = preferred.iter().find_map(|wanted| {
            let mut offered = self.languages.iter();
            let exact = offered
                .clone()
                .find(|each| each.eq_ignore_ascii_case(wanted));
            exact.or_else(|| {
                offered.find(|each| primary(each).eq_ignore_ascii_case(primary(wanted)))
            })
        });
        found.map_or(self.own_language(), String::as_str)
    }

    pub(super) fn find_languages(&self) -> Vec<String> {
        let texts = self.languages_of_texts();
        let used = texts
            .iter()
            .flat_map(|(_, languages)| languages.iter().copied());
        // A type whose texts are all in Dutch has no English just because that is the default.
        let own = self.own_language.as_deref().into_iter();
        own.chain(used).unique().map(str::to_owned).collect()
    }

    /// The place of each text that is for people, with the languages that it has.
    pub fn languages_of_texts(&self) -> Vec<(Vec<String>, Vec<&str>)> {
        let own = self.own_language();
        let mut found = Vec::new();
        for (place, text) in self.texts() {
            found.push((place, text.languages(own)));
        }
        for (place, schema) in self.schemas() {
            for (below, keywords) in subschemas_of(&schema.json) {
                let at = |rest: &[&str]| {
                    place
                        .iter()
                        .chain(&below)
                        .map(String::as_str)
                        .chain(rest.iter().copied())
                        .map(String::from)
                        .collect()
                };
                for (plain, translations) in TRANSLATED_KEYWORDS {
                    let languages = keywords
                        .get(plain)
                        .map(|_| own)
                        .into_iter()
                        .chain(keys_of(&keywords[translations]))
                        .collect_vec();
                    if !languages.is_empty() {
                        found.push((at(&[plain]), languages));
                    }
                }
                for (value, label) in keywords[LABELS].as_object().into_iter().flatten() {
                    let languages = if label.is_object() {
                        keys_of(label).collect()
                    } else {
                        vec![own]
                    };
                    found.push((at(&[LABELS, value]), languages));
                }
            }
        }
        found
    }

    fn texts(&self) -> Vec<(Vec<String>, &Text)> {
        let mut texts = Vec::new();
        let mut add = |place: &[&str], text| {
            if let Some(text) = text {
                texts.push((place.iter().map(|step| (*step).to_owned()).collect(), text));
            }
        };
        add(&["title"], self.title.as_ref());
        let actions = self
            .actions
            .iter()
            .map(|(name, action)| (vec!["actions", name], action));
        for (place, action) in
            actions.chain(self.create.iter().map(|create| (vec![CREATE], create)))
        {
            add(&[&place[..], &["title"]].concat(), action.title.as_ref());
            for (index, requirement) in action.require.iter().enumerate() {
                add(
                    &[&place[..], &["require", &index.to_string(), "else"]].concat(),
                    Some(&requirement.otherwise),
                );
            }
        }
        for (name, gate) in &self.gates {
            add(&["gates", name, "else"], Some(&gate.otherwise));
        }
        macro_rules! titles {
            ($($section:ident),*) => {$(
                for (name, each) in &self.$section {
                    add(&[stringify!($section), name, "title"], each.title.as_ref());
                }
            )*};
        }
        titles!(states, steps, gates, lookups, deadlines, documents, links);
        texts
    }

    /// A schema with its titles, descriptions and labels in this language, where it has them.
    pub fn translated<'a>(&self, schema: Cow<'a, Value>, language: &str) -> Cow<'a, Value> {
        if self
            .languages
            .iter()
            .all(|each| each == self.own_language())
        {
            return schema;
        }
        Cow::Owned(rewritten(&schema, &|keywords| {
            translate(keywords, language)
        }))
    }
}

fn keys_of(map: &Value) -> impl Iterator<Item = &str> {
    map.as_object()
        .into_iter()
        .flat_map(Map::keys)
        .map(String::as_str)
}

fn translate(keywords: &mut Map<String, Value>, language: &str) {
    let first = |texts: &Value| texts.as_object()?.values().next().cloned();
    for (plain, translations) in TRANSLATED_KEYWORDS {
        if let Some(texts) = keywords.shift_remove(translations)
            && let Some(text) = texts
                .get(language)
                .or(keywords.get(plain))
                .cloned()
                .or_else(|| first(&texts))
        {
            keywords.insert(plain.into(), text);
        }
    }
    for label in keywords
        .get_mut(LABELS)
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(Map::values_mut)
    {
        if let Some(text) = label.get(language).cloned().or_else(|| first(label)) {
            *label = text;
        }
    }
}
