//! Names, as people read them.

use heck::ToSnakeCase;

pub fn sentence(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// `floorArea` and `floor_area` as "Floor area".
pub fn in_words(name: &str) -> String {
    sentence(&name.to_snake_case().replace('_', " "))
}
