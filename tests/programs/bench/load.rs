//! The load: recorded reviews, played in ever new namespaces so that none is ever a repeat.

use crate::harness::recording;

const CASES: [&str; 6] =
    ["rollouts", "cronjob", "autoscaling", "daemonset-rollouts", "hpa-versus-gitops", "env-reorder"];
/// Stands where the namespace goes, and is as long as one.
pub const SLOT: &str = "@@@@@@@@@@@@@";
/// Copies that run side by side. Being more than the connections, they keep each object's writes in order.
pub const COPIES: usize = 32;

/// A recorded case's lines, with `SLOT` for its namespace.
pub fn recorded(file: &str) -> Vec<String> {
    let text = recording(file);
    let namespace = text[text.find("\"team-").unwrap() + 1..][..SLOT.len()].to_owned();
    text.replace(&namespace, SLOT).lines().map(String::from).collect()
}

/// The cases, shuffled into each other so that any stretch has the whole mix.
pub fn reviews() -> Vec<String> {
    let mut mixed = Vec::new();
    for (number, case) in CASES.iter().enumerate() {
        let mut lines = recorded(&format!("{case}.reviews.jsonl"));
        lines.retain(|line| !line.contains(r#""resource":"events""#));
        let length = lines.len();
        // Each case keeps a namespace of its own.
        mixed.extend(
            lines.into_iter().enumerate().map(|(position, line)| {
                (position * 1_000_000 / length, line.replace(SLOT, &format!("{SLOT}{number}")))
            }),
        );
    }
    mixed.sort_by_key(|(progress, _)| *progress);
    mixed.into_iter().map(|(_, line)| line).collect()
}

/// The `number`th review of the endless load.
pub fn nth(reviews: &[String], number: usize) -> String {
    let copy = number % COPIES + number / (COPIES * reviews.len()) * COPIES;
    reviews[number / COPIES % reviews.len()].replace(SLOT, &format!("load-{copy:08}"))
}

/// The same as `nth`, for wrk.
pub fn wrk_script(reviews: &std::path::Path, path: &str, run: usize) -> String {
    format!(
        r#"local reviews, number = {{}}, 0
for line in io.lines("{}") do
  local parts = {{}}
  local request = "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: " .. #line .. "\r\n\r\n" .. line
  for part in (request .. "{SLOT}"):gmatch("(.-){SLOT}") do parts[#parts + 1] = part end
  reviews[#reviews + 1] = parts
end
request = function()
  local round = math.floor(number / {COPIES})
  local copy = number % {COPIES} + math.floor(round / #reviews) * {COPIES}
  number = number + 1
  return table.concat(reviews[round % #reviews + 1], string.format("r{run:03}-%08d", copy))
end"#,
        reviews.display()
    )
}
