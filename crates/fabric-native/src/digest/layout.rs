//! A summary as text: written within a size, and read back.

use super::facts::{REQUESTS, weight};
use super::{Section, abridge};

const OPENING: &str = "The conversation so far was shortened to this record, which may lack older details. \
                       Go on with the work, and read a file again before you rely on its contents.";
const HEADING: &str = "\n\n## ";
const BULLET: &str = "\n- ";
const NEXT_LINE: &str = "\n  ";
/// An item that would be cut shorter than this is left out.
const LEAST_ITEM: usize = 40;

pub fn write(mut sections: Vec<Section>, max_bytes: usize) -> String {
    let Some(mut room) = max_bytes.checked_sub(OPENING.len()) else { return String::new() };
    sections.retain(|section| !section.items.is_empty());
    sections.iter_mut().flat_map(|section| &mut section.items).for_each(|item| *item = item.replace('\n', NEXT_LINE));
    // Modest sections go first, so that what they leave of their share passes to the others.
    let mut weights: usize = sections.iter().map(|section| weight(&section.title)).sum();
    let mut by_need: Vec<&mut Section> = sections.iter_mut().collect();
    by_need.sort_by_cached_key(|section| size(section) * 8 / weight(&section.title));
    for section in by_need {
        let weight = weight(&section.title);
        fit(section, (room as u128 * weight as u128 / weights as u128) as usize);
        room -= size(section);
        weights -= weight;
    }
    let mut text = String::from(OPENING);
    for Section { title, items } in sections.iter().filter(|section| !section.items.is_empty()) {
        text.extend([HEADING, title]);
        text.extend(items.iter().flat_map(|item| [BULLET, item]));
    }
    text
}

/// The room that a summary needs for these to stay whole, given that their section can claim half.
pub fn room_to_keep<'a>(texts: impl Iterator<Item = &'a str>) -> usize {
    2 * texts.map(|text| BULLET.len() + text.replace('\n', NEXT_LINE).len()).sum::<usize>()
}

/// The sections of a summary that [`write`] wrote.
pub fn read(text: &str) -> Option<Vec<Section>> {
    let section = |text: &str| {
        let mut parts = text.split(BULLET);
        let title = parts.next().unwrap_or_default().into();
        Section { title, items: parts.map(|item| item.replace(NEXT_LINE, "\n")).collect() }
    };
    Some(text.strip_prefix(OPENING)?.split(HEADING).skip(1).map(section).collect())
}

fn size(section: &Section) -> usize {
    let items: usize = section.items.iter().map(|item| BULLET.len() + item.len()).sum();
    if items == 0 { 0 } else { HEADING.len() + section.title.len() + items }
}

/// Keeps the newest items that fit, and among requests also the first, which is usually the task.
fn fit(section: &mut Section, max_bytes: usize) {
    if size(section) <= max_bytes {
        return;
    }
    let mut room = max_bytes.saturating_sub(HEADING.len() + section.title.len());
    let mut items = std::mem::take(&mut section.items).into_iter();
    if section.title == REQUESTS {
        let later: usize = items.as_slice()[1..].iter().map(|item| BULLET.len() + item.len()).sum();
        section.items.extend(items.next().and_then(|first| shorten(&first, room - later.min(room / 2))));
        room -= section.items.first().map_or(0, |first| BULLET.len() + first.len());
    }
    let pinned = section.items.len();
    while let Some(item) = items.next_back() {
        // One long item leaves room for older ones.
        let Some(item) = shorten(&item, if items.len() > 0 && item.len() > room { room / 2 } else { room }) else {
            break;
        };
        room -= BULLET.len() + item.len();
        section.items.push(item);
    }
    section.items[pinned..].reverse();
}

fn shorten(item: &str, room: usize) -> Option<String> {
    let room = room.checked_sub(BULLET.len())?;
    if item.len() <= room {
        return Some(item.into());
    }
    // The cut may fall inside an indent, so it is made on the plain text, which is then indented again.
    let plain = item.replace(NEXT_LINE, "\n");
    let sizes = std::iter::successors(Some(room), |bytes| Some(bytes * 3 / 4)).take_while(|bytes| *bytes >= LEAST_ITEM);
    sizes.map(|bytes| abridge(&plain, bytes).replace('\n', NEXT_LINE)).find(|cut| cut.len() <= room)
}
