//! The policy's fixed vocabulary. Case does not matter when it is read.

use crate::words::words;

words!(Mode, "mode" {
    #[default]
    Audit = "audit",
    Enforce = "enforce",
});

words!(
    /// Each includes those before it.
    Action, "action" {
        Log = "log",
        #[default]
        Annotate = "annotate",
        Reject = "reject",
    }
);

words!(
    /// How much a finding matters.
    Severity, "severity" {
        /// It costs little, is by design, or cannot be told from healthy work.
        Low = "low",
        #[default]
        Medium = "medium",
        High = "high",
    }
);

words!(ShowValues, "showValues setting" {
    #[default]
    Safe = "safe",
    All = "all",
    None = "none",
});

words!(ApiVersion, "apiVersion" {
    #[default]
    V1 = "churnguard.io/v1",
});

words!(DocumentKind, "kind" {
    #[default]
    Policy = "Policy",
});
