//! Messages that wait for a run. The host holds them, so that no runner's own settings are touched.

use std::collections::VecDeque;

use fabric_api::DeliverAs;
use fabric_api::actions::agents::QueueMode;

#[derive(Default)]
pub(super) struct Queue {
    pub mode: QueueMode,
    pub messages: VecDeque<String>,
}

impl Queue {
    pub fn take(&mut self) -> Option<String> {
        match self.mode {
            QueueMode::All if !self.messages.is_empty() => Some(Vec::from_iter(self.messages.drain(..)).join("\n\n")),
            _ => self.messages.pop_front(),
        }
    }
}

#[derive(Default)]
pub(super) struct Queues {
    steering: Queue,
    follow_ups: Queue,
    /// Whether the child holds steering that its model has not read.
    pub steering_unread: bool,
    /// Whether the child has been handed any.
    pub was_steered: bool,
}

impl Queues {
    pub fn of(&mut self, mode: DeliverAs) -> &mut Queue {
        if mode == DeliverAs::Steer { &mut self.steering } else { &mut self.follow_ups }
    }

    /// What a busy child should be handed now.
    pub fn next_steering(&mut self) -> Option<String> {
        if self.steering_unread && self.steering.mode == QueueMode::OneAtATime {
            return None;
        }
        self.steering.take().inspect(|_| (self.steering_unread, self.was_steered) = (true, true))
    }

    /// What a child that has answered reads next.
    pub fn next_prompt(&mut self) -> Option<String> {
        self.steering_unread = false;
        self.steering.take().or_else(|| self.follow_ups.take())
    }

    pub fn unread(&self) -> usize {
        self.steering.messages.len() + self.follow_ups.messages.len() + usize::from(self.steering_unread)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steering_goes_one_for_each_turn_unless_the_mode_says_all() {
        let mut queues = Queues::default();
        queues.of(DeliverAs::Steer).messages.extend(["a", "b", "c"].map(String::from));
        queues.of(DeliverAs::FollowUp).messages.push_back("later".into());
        assert_eq!([queues.next_steering(), queues.next_steering()], [Some("a".into()), None]);
        queues.of(DeliverAs::Steer).mode = QueueMode::All;
        assert_eq!(queues.next_steering().unwrap(), "b\n\nc");
        assert_eq!([queues.next_prompt(), queues.next_prompt()], [Some("later".into()), None]);
    }
}
