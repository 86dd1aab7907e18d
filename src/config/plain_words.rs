//! Turns the names of Rust's types, in the errors of the parsers, into words that an author or a caller knows.

const WORDS: [(&[&str], &str); 6] = [
    (
        &["i8", "i16", "i32", "i64", "i128", "isize"],
        "a whole number",
    ),
    (
        &["u8", "u16", "u32", "u64", "u128", "usize"],
        "a whole number that is not negative",
    ),
    (&["a nonzero u32"], "a whole number above zero"),
    (&["f32", "f64"], "a number"),
    (&["a string", "string", "char"], "text"),
    (&["a sequence"], "a list"),
];

/// Rewrites what stands after "expected".
pub fn in_plain_words(message: &str) -> String {
    let Some((before, expected)) = message.rsplit_once("expected ") else {
        return message.into();
    };
    let words = match WORDS.iter().find(|(names, _)| names.contains(&expected)) {
        Some((_, words)) => words,
        None if expected.starts_with("struct ") || expected == "a map" => "keys with values",
        None if expected.starts_with("enum ") => "one of its names",
        None => expected,
    };
    format!(
        "{}expected {words}",
        before.replace("invalid type: unit value", "invalid type: null")
    )
}
