//! Enums that are read and written as one of a few fixed words. Case does not matter when one is read.

/// A word that is not among the known ones. It names the likely one, or else all.
#[derive(Debug, thiserror::Error)]
#[error("unknown {what} `{word}`; {advice}")]
pub struct UnknownWord {
    what: &'static str,
    word: String,
    advice: String,
}

impl UnknownWord {
    pub fn new(what: &'static str, word: &str, known: &[&str]) -> Self {
        let likeness =
            |candidate: &&&str| (strsim::jaro_winkler(&word.to_lowercase(), &candidate.to_lowercase()) * 100.0) as u32;
        let advice = match known.iter().max_by_key(likeness).filter(|best| likeness(best) >= 80) {
            Some(best) => format!("did you mean `{best}`?"),
            None => format!("use one of {}", known.join(", ")),
        };
        Self { what, word: word.into(), advice }
    }
}

macro_rules! words {
    ($(#[$doc:meta])* $name:ident, $what:literal { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::words::UnknownWord;
            fn from_str(word: &str) -> Result<Self, Self::Err> {
                let found = Self::ALL.iter().find(|known| known.as_str().eq_ignore_ascii_case(word.trim()));
                found.copied().ok_or_else(|| $crate::words::UnknownWord::new($what, word, &[$($word),*]))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::words::parsed(deserializer, concat!("one of" $(, " `", $word, "`")*))
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }
            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "enum": [$($word),*]})
            }
        }
    };
}
pub(crate) use words;

/// Parses a string inside the visitor, where an error still gets the scalar's own place.
pub fn parsed<'de, D, T>(deserializer: D, expected: &'static str) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: std::str::FromStr<Err: std::fmt::Display>,
{
    struct Visitor<T>(&'static str, std::marker::PhantomData<T>);
    impl<T: std::str::FromStr<Err: std::fmt::Display>> serde::de::Visitor<'_> for Visitor<T> {
        type Value = T;
        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str(self.0)
        }
        fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }
    deserializer.deserialize_str(Visitor(expected, std::marker::PhantomData))
}
