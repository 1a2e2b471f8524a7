//! Servers and tools as programs name them: `my-calc` is also `my_calc`.

/// `name` as a JavaScript identifier.
pub fn property_name(name: &str) -> String {
    let lead = name.starts_with(|c: char| c.is_ascii_digit()).then_some('_');
    lead.into_iter().chain(name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '$' { c } else { '_' })).collect()
}

/// The one of `names` that `typed` means: itself, else the only one with that property name.
pub fn find<'a>(typed: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    let mut alike = names.clone().filter(|name| property_name(name) == typed);
    names.into_iter().find(|name| *name == typed).or_else(|| alike.next().filter(|_| alike.next().is_none()))
}

/// The spelling for a ref: the property name, unless another of `names` shares it.
pub fn spell<'a>(name: &str, names: impl Iterator<Item = &'a str> + Clone) -> String {
    let property = property_name(name);
    if property == name || find(&property, names) == Some(name) { property } else { name.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_share_a_property_name_stay_apart() {
        let names = ["3d view", "a-b", "a_b", "c-d", "c.d"];
        assert_eq!(names.map(|name| spell(name, names.into_iter())), ["_3d_view", "a-b", "a_b", "c-d", "c.d"]);
        let found = ["_3d_view", "a_b", "c_d"].map(|typed| find(typed, names.into_iter()));
        assert_eq!(found, [Some("3d view"), Some("a_b"), None]);
    }
}
