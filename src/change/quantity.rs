//! Quantities, such as `250m` and `2Gi`: how much they are, and the form in which the API server stores them.

const NANO: i128 = 1_000_000_000;
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// The number, the nanos in its unit, and whether that is a power of 1024.
fn parts(text: &str) -> Option<(&str, i128, bool)> {
    let (number, suffix) = text.split_at(text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len());
    let power = |units: &[&str]| units.iter().position(|unit| *unit == suffix).map(|power| power as u32);
    let decimal = power(&DECIMAL).map(|power| (number, 1000i128.pow(power), false));
    decimal.or_else(|| Some((number, NANO << (10 * power(&BINARY)?), true)))
}

/// Of a quantity or a plain number.
pub(super) fn amount(text: &str) -> Option<f64> {
    let (number, unit, _) = parts(text)?;
    Some(number.parse::<f64>().ok().filter(|number| number.is_finite())? * (unit as f64 / NANO as f64))
}

/// `None` for what is no quantity, or has an exponent.
pub fn canonical(text: &str) -> Option<String> {
    let is_plain = |number: &str| number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let (number, unit, is_binary) = parts(text).filter(|(number, ..)| is_plain(number))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    // The server keeps the text of what it takes to be canonical already, such as `1.500` and `010`.
    let digits = format!("{}{fraction}", whole.trim_start_matches('0'));
    if !is_binary && fraction.len() % 3 == 0 && !whole.trim_start_matches('0').is_empty() && !digits.ends_with("000") {
        return Some(text.into());
    }
    let scaled = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(unit)?;
    let nanos = (scaled as u128).div_ceil(10u128.checked_pow(fraction.len() as u32)?) as i128;
    let reduced = |mut amount: i128, base: i128, suffixes: &[&str]| {
        let mut power = 0;
        while amount % base == 0 && power + 1 < suffixes.len() {
            (amount, power) = (amount / base, power + 1);
        }
        format!("{amount}{}", suffixes[power])
    };
    Some(match nanos {
        0 => "0".into(),
        _ if is_binary && nanos % NANO == 0 && nanos >= 1024 * NANO => reduced(nanos / NANO, 1024, &BINARY),
        _ => reduced(nanos, 1000, &DECIMAL),
    })
}
