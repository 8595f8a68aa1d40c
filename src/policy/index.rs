//! Finds the few rules that may match a write, so that a thousand rules cost little more than ten.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{document::Rule, matching::Subject};
use crate::glob::Globs;

/// Positions in the list of rules, as bits.
#[derive(Clone, Debug, Default)]
pub struct RuleSet(SmallVec<[u64; 4]>);

/// Each rule is filed under the one of its keys that it shares with the fewest others.
#[derive(Clone, Debug)]
pub struct Index {
    /// The rules that have no key to be filed under.
    unfiled: RuleSet,
    /// For resources, namespaces, names and users.
    shelves: [Shelf; 4],
}

/// Rules by the text that a value must have at one of its ends.
#[derive(Clone, Debug, Default)]
struct Shelf {
    rules: HashMap<Box<[u8]>, Vec<usize>>,
    ends: Vec<End>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Whole,
    Start(usize),
    Finish(usize),
}

impl RuleSet {
    pub fn of(rules: &[Rule], has: impl Fn(&Rule) -> bool) -> Self {
        let word = |rules: &[Rule]| rules.iter().rev().fold(0, |bits, rule| bits << 1 | u64::from(has(rule)));
        Self(rules.chunks(64).map(word).collect())
    }

    fn add(&mut self, position: usize) {
        self.0[position / 64] |= 1 << (position % 64);
    }

    /// The positions that are in both, in order.
    pub fn and<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = usize> + 'a {
        let mut words = self.0.iter().zip(&other.0).map(|(one, other)| one & other).enumerate();
        let (mut word, mut bits) = (0, 0u64);
        std::iter::from_fn(move || {
            while bits == 0 {
                (word, bits) = words.next()?;
            }
            let position = word * 64 + bits.trailing_zeros() as usize;
            bits &= bits - 1;
            Some(position)
        })
    }

    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.and(self)
    }
}

impl Index {
    pub fn of(rules: &[Rule]) -> Self {
        let keys: Vec<_> = (rules.iter().map(|rule| &rule.matches))
            .map(|it| [&it.resources, &it.namespaces, &it.names, &it.users].map(|globs| ends_of(globs.as_ref()?)))
            .collect();
        let mut crowds: [HashMap<&[u8], usize>; 4] = Default::default();
        for (shelf, ends) in keys.iter().flat_map(|keys| keys.iter().enumerate()) {
            ends.iter().flatten().for_each(|(_, text)| *crowds[shelf].entry(text).or_default() += 1);
        }
        let mut index = Self { unfiled: RuleSet::of(rules, |_| false), shelves: Default::default() };
        for (position, keys) in keys.iter().enumerate() {
            let choices = keys.iter().enumerate().filter_map(|(shelf, ends)| Some((shelf, ends.as_ref()?)));
            match choices.min_by_key(|(shelf, ends)| ends.iter().map(|(_, text)| crowds[*shelf][text]).max()) {
                Some((shelf, ends)) => {
                    ends.iter().for_each(|(end, text)| index.shelves[shelf].file(*end, text, position))
                }
                None => index.unfiled.add(position),
            }
        }
        index
    }

    /// Every rule that matches is among them.
    pub fn candidates(&self, subject: &Subject<'_>) -> RuleSet {
        let ([resources, namespaces, names, users], mut found) = (&self.shelves, self.unfiled.clone());
        for (resource, name) in [(subject.resource, subject.name)].into_iter().chain(subject.related) {
            resources.look_up(resource, &mut found);
            if let Some(dot) = memchr::memchr(b'.', resource.as_bytes()) {
                resources.look_up(&resource[..dot], &mut found);
            }
            names.look_up(name, &mut found);
        }
        namespaces.look_up(subject.namespace, &mut found);
        users.look_up(&subject.writer.user, &mut found);
        found
    }
}

impl Shelf {
    fn file(&mut self, end: End, text: &[u8], position: usize) {
        self.rules.entry(text.into()).or_default().push(position);
        if !self.ends.contains(&end) {
            self.ends.push(end);
        }
    }

    fn look_up(&self, value: &str, found: &mut RuleSet) {
        let value = value.as_bytes();
        let text = |end: &End| match *end {
            End::Whole => Some(value),
            End::Start(length) => value.get(..length),
            End::Finish(length) => value.get(value.len().checked_sub(length)?..),
        };
        self.ends
            .iter()
            .filter_map(|end| self.rules.get(text(end)?))
            .flatten()
            .for_each(|position| found.add(*position));
    }
}

/// `None` if one of the globs has a wildcard at both ends.
fn ends_of(globs: &Globs) -> Option<Vec<(End, &[u8])>> {
    let ends = globs.texts().map(|text| {
        let (start, finish) = (text.split(['*', '?']).next()?, text.rsplit(['*', '?']).next()?);
        match start.len().max(finish.len()) {
            _ if start == text => Some((End::Whole, text.as_bytes())),
            0 => None,
            length if length == start.len() => Some((End::Start(length), start.as_bytes())),
            length => Some((End::Finish(length), finish.as_bytes())),
        }
    });
    ends.collect()
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;
    use crate::{policy::Policy, write::Writer};

    proptest! {
        #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]
        #[test]
        fn no_matching_rule_is_left_out(
            rules in prop::collection::vec(prop::array::uniform4(prop::option::of("[ab.*?]{0,3}")), 70),
            values in prop::collection::vec(prop::array::uniform5("[ab.]{0,3}"), 40),
        ) {
            let rule = |globs: &[Option<String>; 4]| {
                let keys = ["resources", "namespaces", "names", "users"].iter().zip(globs);
                let keys: Vec<_> = keys.filter_map(|(key, glob)| Some(format!("{key}: ['{}']", glob.as_ref()?))).collect();
                format!("{{match: {{{}}}}}", keys.join(", "))
            };
            let policy = Policy::of_keys(&format!("rules: [{}]", rules.iter().map(rule).collect::<Vec<_>>().join(", ")));
            for [resource, namespace, name, user, other] in &values {
                let writer = Writer { user: user.into(), ..Writer::default() };
                let subject = Subject { related: Some((other, user)), ..Subject::new(resource, namespace, name, &writer) };
                let matching = RuleSet::of(&policy.rules, |rule| rule.holds(&subject));
                prop_assert_eq!(matching.and(&policy.index.candidates(&subject)).count(), matching.positions().count());
            }
        }
    }
}
