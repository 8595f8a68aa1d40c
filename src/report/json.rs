//! JSON for standard output.

use serde::Serialize;

/// JSON allows raw characters that a terminal would act on, so those are escaped too.
pub fn json(value: &impl Serialize, is_pretty: bool) -> String {
    let text =
        if is_pretty { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) }.unwrap_or_default();
    let mut safe = String::with_capacity(text.len() + 1);
    for character in text.chars() {
        if character != '\n' && crate::text::is_unsafe(character) {
            safe.push_str(&format!("\\u{:04x}", character as u32));
        } else {
            safe.push(character);
        }
    }
    safe + "\n"
}
