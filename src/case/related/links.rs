//! Making and removing links. One end owns a link and tells the other, which follows.

use itertools::Itertools;

use super::ignored;
use crate::case::draft::Draft;
use crate::case::saga::Received;
use crate::case::{
    CaseId, Concern, Disposition, Link, LinkChange, OtherCase, Purpose, Refusal, Rights, WantedLink,
};
use crate::config::suggestion;
use crate::definition::{CaseType, LinkRule, PARENT};
use crate::expr::JsonText;
use crate::expr::json::pointer;

/// At both ends together. Each fact of a case may go to all of them, in one commit.
pub const MAX_LINKS: usize = 5000;

pub fn may_change_link(case_type: &CaseType, rule: &LinkRule, rights: &Rights) -> bool {
    rights.has_any(case_type.linkers(rule))
}

fn invalid(name: &str, detail: impl ToString) -> Refusal {
    Refusal::invalid(&pointer("/links", name), detail)
}

fn rule_for<'a>(case_type: &'a CaseType, name: &str) -> Result<&'a LinkRule, Refusal> {
    case_type.links.get(name).ok_or_else(|| {
        let help = suggestion(name, case_type.links.keys().map(String::as_str));
        invalid(
            name,
            format!("is not a link that this type declares; {help}"),
        )
    })
}

/// Gives a case that is being opened its links.
pub fn link_new_case(draft: &mut Draft, wanted: &[WantedLink]) -> Result<(), Refusal> {
    add_wanted(draft, wanted)?;
    check_required(draft, draft.case_type.links.keys())
}

/// A link without `many` takes the place of the one that the case had.
pub fn link(draft: &mut Draft, rights: &Rights, wanted: &[WantedLink]) -> Result<(), Refusal> {
    check_roles(draft, rights, wanted)?;
    add_wanted(draft, wanted)?;
    end_entry_if_changed(draft);
    Ok(())
}

pub fn unlink(draft: &mut Draft, rights: &Rights, unwanted: &[WantedLink]) -> Result<(), Refusal> {
    check_roles(draft, rights, unwanted)?;
    for each in unwanted {
        let id = target(draft, each)?.id;
        if let Some(link) = draft.case.link_to(&each.name, id).cloned() {
            draft.remove_link(&link);
        }
    }
    check_required(draft, unwanted.iter().map(|each| &each.name))?;
    end_entry_if_changed(draft);
    Ok(())
}

fn end_entry_if_changed(draft: &mut Draft) {
    if !draft.entry.content.links.is_empty() {
        draft.end_entry();
    }
}

fn check_roles(draft: &Draft, rights: &Rights, wanted: &[WantedLink]) -> Result<(), Refusal> {
    if wanted.is_empty() {
        return Err(Refusal::invalid("/links", "must name a case"));
    }
    for each in wanted {
        if !may_change_link(
            draft.case_type,
            rule_for(draft.case_type, &each.name)?,
            rights,
        ) {
            return Err(Refusal::Forbidden(format!("link {}", each.name)));
        }
    }
    Ok(())
}

fn check_required<'n>(
    draft: &Draft,
    names: impl Iterator<Item = &'n String>,
) -> Result<(), Refusal> {
    for name in names {
        if rule_for(draft.case_type, name)?.required
            && draft.case.links_named(name).next().is_none()
        {
            return Err(invalid(name, "is required"));
        }
    }
    Ok(())
}

/// A case that does not exist, is of another type and may not be seen all get the same refusal.
fn target<'w>(draft: &Draft, wanted: &'w WantedLink) -> Result<&'w OtherCase, Refusal> {
    let rule = rule_for(draft.case_type, &wanted.name)?;
    if wanted
        .found
        .as_ref()
        .is_some_and(|found| found.id == draft.case.id)
    {
        return Err(invalid(
            &wanted.name,
            "a case cannot be linked to itself".to_owned(),
        ));
    }
    let found = wanted
        .found
        .as_ref()
        .filter(|found| found.type_name == rule.type_name && (wanted.is_visible || !rule.visible));
    found.ok_or_else(|| {
        invalid(
            &wanted.name,
            format!(
                "there is no `{}` case {} to link to",
                rule.type_name, wanted.written
            ),
        )
    })
}

fn add_wanted(draft: &mut Draft, wanted: &[WantedLink]) -> Result<(), Refusal> {
    let case_type = draft.case_type;
    for each in wanted {
        let (rule, other) = (rule_for(case_type, &each.name)?, target(draft, each)?);
        if !rule.many
            && wanted
                .iter()
                .filter(|other| other.name == each.name)
                .count()
                > 1
        {
            return Err(invalid(&each.name, "takes one case"));
        }
        if draft.case.link_to(&each.name, other.id).is_some() {
            continue;
        }
        if !rule.many {
            for replaced in draft.case.links_named(&each.name).cloned().collect_vec() {
                draft.remove_link(&replaced);
            }
        }
        if draft.case.runtime.links.len() >= MAX_LINKS {
            return Err(invalid(
                &each.name,
                format!("a case can have at most {MAX_LINKS} links"),
            ));
        }
        draft.make_link(&each.name, other, case_type.back_name(rule));
    }
    Ok(())
}

/// A case that cannot take the link says so, and the owner then removes its end too.
pub fn follow_link(draft: &mut Draft, owner: &OtherCase, name: &str, back: &str) -> Received {
    if draft.case.link_to(name, owner.id).is_some() {
        return ignored("the two cases are linked already");
    }
    if draft.case.runtime.erased || draft.case.runtime.links.len() >= MAX_LINKS {
        draft.tell(
            owner.id,
            Purpose::Unlink { name: back.into() },
            JsonText::NULL,
        );
        draft.remark(format!(
            "a link `{name}` is turned down, since the case is erased or has {MAX_LINKS} links"
        ));
        draft.end_quiet_entry();
    } else {
        let id = draft.make_id();
        draft.add_end(Link {
            id,
            name: name.into(),
            case: owner.clone(),
            back: back.into(),
            is_owner: false,
        });
        draft.end_entry();
    }
    Received::Recorded(Disposition::APPLIED)
}

pub fn follow_unlink(draft: &mut Draft, other: CaseId, name: &str) -> Received {
    let Some(link) = draft.case.link_to(name, other).cloned() else {
        return ignored("the two cases are not linked");
    };
    if link.is_owner {
        // The owner may have made the link again meanwhile, and the other end taken it. So the owner has the last word.
        draft.remove_link(&link);
    } else {
        draft.remove_end(&link);
    }
    let is_missed = link.is_owner
        && !draft.case.closed
        && draft
            .case_type
            .links
            .get(name)
            .is_some_and(|rule| rule.required)
        && draft.case.links_named(name).next().is_none();
    if is_missed {
        let reason = format!(
            "its required link `{name}` is gone, since the other case is erased or has too many links"
        );
        draft.raise(Concern::Link(name.into()), reason);
    } else {
        draft.end_entry();
    }
    Received::Recorded(Disposition::APPLIED)
}

impl Draft<'_> {
    pub fn make_link(&mut self, name: &str, other: &OtherCase, back: &str) {
        let id = self.make_id();
        self.add_end(Link {
            id,
            name: name.into(),
            case: other.clone(),
            back: back.into(),
            is_owner: true,
        });
        self.drop_concern(&Concern::Link(name.into()));
        self.tell(
            other.id,
            Purpose::Link {
                name: back.into(),
                back: name.into(),
            },
            JsonText::NULL,
        );
    }

    pub fn remove_link(&mut self, link: &Link) {
        self.remove_end(link);
        self.tell(
            link.case.id,
            Purpose::Unlink {
                name: link.back.clone(),
            },
            JsonText::NULL,
        );
    }

    fn add_end(&mut self, link: Link) {
        self.entry.content.links.push(LinkChange {
            name: link.name.clone(),
            case: link.case.id,
            is_removed: false,
        });
        self.case.runtime.links.push(link);
    }

    fn remove_end(&mut self, link: &Link) {
        self.entry.content.links.push(LinkChange {
            name: link.name.clone(),
            case: link.case.id,
            is_removed: true,
        });
        self.case.runtime.links.retain(|each| each.id != link.id);
    }

    /// Brings the links that the case owns under the version that it has just been migrated to.
    pub fn carry_links(&mut self) -> Result<(), Refusal> {
        let case_type = self.case_type;
        let links = self.case.runtime.links.clone();
        for link in links
            .iter()
            .filter(|link| link.is_owner && link.name != PARENT)
        {
            let name = &link.name;
            match case_type
                .links
                .get(name)
                .filter(|rule| rule.type_name == link.case.type_name)
            {
                None => {
                    self.remark(format!("a link `{name}` is removed"));
                    self.remove_link(link);
                }
                Some(rule) if !rule.many && self.case.links_named(name).nth(1).is_some() => {
                    return Err(Refusal::NotNow(format!(
                        "the case has several links `{name}`, and the new version takes one"
                    )));
                }
                Some(rule) if case_type.back_name(rule) != link.back => {
                    self.remove_link(link);
                    self.make_link(name, &link.case, case_type.back_name(rule));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}
