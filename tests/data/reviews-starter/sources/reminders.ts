/** Emails patients about their coming appointments. The scheduler never starts two runs at once. */

const HOUR_MS = 60 * 60 * 1000;
const NOTICE_MS = 24 * HOUR_MS;

export interface Appointment {
  readonly id: string;
  readonly patientName: string;
  /** Null when the patient has not agreed to be emailed. */
  readonly contact: { readonly email: string } | null;
  /** Milliseconds since the epoch. */
  readonly startsAt: number;
  readonly cancelled: boolean;
  readonly reminded: boolean;
}

export interface Diary {
  upcoming(): Promise<readonly Appointment[]>;
  /** Does nothing if the appointment has since been moved from `startsAt`. */
  markReminded(id: string, startsAt: number): Promise<void>;
}

export interface Mailer {
  /** Rejects if the message is not accepted. Once one is accepted, repeats of its `key` succeed unsent. */
  send(message: { key: string; to: string; subject: string; html: string }): Promise<void>;
}

export interface Outcome {
  sent: string[];
  skipped: string[];
  failed: { id: string; error: unknown }[];
}

const clinicTime = new Intl.DateTimeFormat("en-GB", {
  dateStyle: "full",
  timeStyle: "short",
  timeZone: "Europe/London",
});

function escapeHtml(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

function isDue(appointment: Appointment, now: number): boolean {
  const wait = appointment.startsAt - now;
  return !appointment.cancelled && !appointment.reminded && wait > 0 && wait <= NOTICE_MS;
}

function body(appointment: Appointment): string {
  const name = escapeHtml(appointment.patientName);
  const when = escapeHtml(clinicTime.format(appointment.startsAt));
  return `<p>Dear ${name},</p><p>We look forward to seeing you on ${when}.</p>`;
}

/**
 * Sends the reminders that are due at `now`, soonest first, from the diary as it stands when the run begins.
 * One failure does not stop the rest: it is listed, and a later run tries again while the reminder is due.
 */
export async function sendReminders(diary: Diary, mailer: Mailer, now: number): Promise<Outcome> {
  const due = (await diary.upcoming())
    .filter((appointment) => isDue(appointment, now))
    .sort((a, b) => a.startsAt - b.startsAt);

  const outcome: Outcome = { sent: [], skipped: [], failed: [] };
  for (const appointment of due) {
    const { id, contact, startsAt } = appointment;
    if (contact === null) {
      outcome.skipped.push(id);
      continue;
    }
    try {
      await mailer.send({
        key: `${id}@${startsAt}`,
        to: contact.email,
        subject: "Your appointment",
        html: body(appointment),
      });
      await diary.markReminded(id, startsAt);
      outcome.sent.push(id);
    } catch (error) {
      outcome.failed.push({ id, error });
    }
  }
  return outcome;
}
