package digest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	shownCounts = 6
	// roomy is the size past which a digest drops samples, so that it stays one post.
	roomy = 3400
)

// Events writes up a webhook's events.
func (t *Tally) Events(webhook string) string {
	heading := "**" + Escape(webhook) + "**"
	if len(t.Groups) == 1 && t.Groups[0].Name != "" {
		heading = "**" + Escape(webhook+" · "+t.Groups[0].Name) + "**"
	}
	items := slices.Concat(t.Urgent, t.Open.Samples, t.Resolved.Samples)
	if t.Open.Total+t.Resolved.Total == 1 {
		return paragraphs(heading, items[0].state()+items[0].markdown(), t.truncation())
	}
	alerts := slices.ContainsFunc(items, func(item Item) bool { return item.Alert })
	text := ""
	for samples := maxSamples; samples > 0 && (text == "" || len(text) > roomy); samples-- {
		blocks := []string{heading + ": " + t.amount("event"), t.groups()}
		if len(t.Urgent) > 0 {
			blocks = append(blocks, "**Urgent**", t.list(t.Urgent, maxUrgent, true))
		}
		if alerts && t.Open.Total > 0 {
			blocks = append(blocks, fmt.Sprintf("**%d firing**: %s", t.Open.Total, t.Open.Kinds.markdown(t.Open.Total)))
		} else {
			blocks = append(blocks, t.Open.Kinds.markdown(t.Open.Total))
		}
		blocks = append(blocks, t.list(t.Open.Samples, samples, false))
		if t.Resolved.Total > 0 {
			blocks = append(blocks, fmt.Sprintf("**%d resolved**: %s", t.Resolved.Total, t.Resolved.Kinds.markdown(t.Resolved.Total)), t.list(t.Resolved.Samples, samples, false))
		}
		text = paragraphs(append(blocks, t.truncation())...)
	}
	return text
}

// Messages writes up an agent's messages, whose kinds are their texts. latest is that of the last one.
func (t *Tally) Messages(agent, latest string) string {
	heading := agent
	if len(t.Groups) == 1 {
		heading += " · " + t.Groups[0].Name
	}
	const shownTexts = 10
	shown, others := t.Open.Kinds.top(shownTexts, t.Open.Total)
	var lines []string
	for _, kind := range shown {
		if lines = append(lines, "- "+Escape(kind.Name)); kind.Count > 1 {
			lines[len(lines)-1] += fmt.Sprintf(" (×%d)", kind.Count)
		}
	}
	if others > 0 {
		lines = append(lines, fmt.Sprintf("- and %d more, ending with: %s", others, Escape(latest)))
	}
	return paragraphs("**"+Escape(heading)+"**: "+t.amount("message"), t.groups(), strings.Join(lines, "\n"))
}

func (t *Tally) amount(noun string) string {
	if t.Count != 1 {
		noun += "s"
	}
	first, last, layout := t.First.UTC(), t.Last.UTC(), time.TimeOnly
	if first.Format(time.DateOnly) != last.Format(time.DateOnly) {
		layout = time.DateTime
	}
	if first.Format(layout) == last.Format(layout) {
		return fmt.Sprintf("%d %s at %s UTC", t.Count, noun, last.Format(layout))
	}
	return fmt.Sprintf("%d %s, %s to %s UTC", t.Count, noun, first.Format(layout), last.Format(layout))
}

func (t *Tally) truncation() string {
	if t.Truncated == 0 {
		return ""
	}
	return fmt.Sprintf("Not counted: %d more that the sender left out. Raise its limit of alerts to see them.", t.Truncated)
}

func (t *Tally) groups() string {
	if len(t.Groups) < 2 {
		return ""
	}
	return "Groups: " + t.Groups.markdown(t.Count)
}

// top returns the commonest names, and how much of total they leave.
func (c Counts) top(limit, total int) (top Counts, others int) {
	top = slices.Clone(c)
	slices.SortStableFunc(top, func(a, b Count) int { return cmp.Compare(b.Count, a.Count) })
	top = top[:min(len(top), limit)]
	for _, count := range top {
		total -= count.Count
	}
	return top, total
}

func (c Counts) markdown(total int) string {
	shown, others := c.top(shownCounts, total)
	var parts []string
	for _, count := range shown {
		parts = append(parts, fmt.Sprintf("%s ×%d", Escape(cmp.Or(count.Name, "none")), count.Count))
	}
	if others > 0 {
		parts = append(parts, fmt.Sprintf("others ×%d", others))
	}
	return strings.Join(parts, ", ")
}

// list marks the resolved items if it is mixed, and names the groups if there are several.
func (t *Tally) list(items []Item, limit int, mixed bool) string {
	var lines []string
	for _, item := range items[:min(len(items), limit)] {
		lead := "- "
		if mixed && item.Resolved {
			lead += item.state()
		}
		if len(t.Groups) > 1 && !strings.Contains(item.Kind, item.Group) {
			lead += Escape(item.Group) + " · "
		}
		lines = append(lines, lead+item.markdown())
	}
	return strings.Join(lines, "\n")
}

func (item Item) state() string {
	switch {
	case item.Resolved:
		return "**Resolved**: "
	case item.Alert:
		return "**Firing**: "
	}
	return ""
}

func (item Item) markdown() string {
	lead, text := "", Escape(item.Kind)
	if item.Title != "" {
		lead, text = text+": ", Escape(item.Title)
	}
	if item.URL == "" {
		return lead + text
	}
	return lead + "[" + text + "](" + item.URL + ")"
}

func paragraphs(blocks ...string) string {
	return strings.Join(slices.DeleteFunc(blocks, func(block string) bool { return block == "" }), "\n\n")
}
