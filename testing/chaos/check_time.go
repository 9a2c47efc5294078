package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/window"
)

const (
	// lateBy is how long after a thaw the request that a frozen process had begun may take to arrive.
	lateBy = 2 * time.Second
	// longestCall is far more than the fake provider takes to answer.
	longestCall = 2 * time.Second
)

func clock(t time.Time) string { return t.Format("15:04:05.000") }

// pardons lets one request of each lane be late for each freeze.
type pardons struct {
	faults []fault
	used   map[pardon]bool
}

type pardon struct {
	lane  lane
	fault int
}

func (c *checker) pardons() pardons { return pardons{c.Faults, map[pardon]bool{}} }

func (p pardons) grant(l lane, at time.Time) bool {
	for i, f := range p.faults {
		if f.Freeze && !at.Before(f.Healed) && at.Sub(f.Healed) < lateBy && !p.used[pardon{l, i}] {
			p.used[pardon{l, i}] = true
			return true
		}
	}
	return false
}

// checkOrder follows each agent's messages of one priority, and each key's revisions, through a lane.
func (c *checker) checkOrder() {
	type line struct {
		agent, key string
		priority   client.Priority
	}
	late := c.pardons()
	for l, posts := range c.lanes {
		latest := map[line]mark{}
		for _, p := range posts {
			pardoned := false
			for _, m := range p.Marks {
				it := c.Items[m.Item]
				if it.Kind == groupedMessage {
					continue
				}
				in := line{it.Agent, it.Key, it.Priority}
				if before := latest[in]; m.Item > before.Item || m.Item == before.Item && m.Part >= before.Part {
					latest[in] = m
					continue
				}
				// Only a request that was given up on, or an edit, can have been overtaken.
				if pardoned = pardoned || (p.Edit || c.result(it).Status == client.StatusUnconfirmed) && late.grant(l, p.At); !pardoned {
					c.fail(inOrder, "%s came after %s in %v at %s", m, latest[in], l, clock(p.At))
				}
			}
		}
	}
}

// use is a request's share of a limit.
type use struct {
	at     time.Time
	lane   lane
	amount int64
}

func (c *checker) checkLimits() {
	lanes, accounts := map[lane][]use{}, map[string][]use{}
	for _, p := range c.Posts {
		lanes[p.Lane] = append(lanes[p.Lane], use{p.At, p.Lane, 1})
		accounts[p.Lane.Channel] = append(accounts[p.Lane.Channel], use{p.At, p.Lane, 1})
	}
	for l, uses := range lanes {
		c.checkRate(fmt.Sprint(l), c.Limits.Lane, uses)
	}
	for name, uses := range accounts {
		c.checkRate(name, c.Limits.Account, uses)
	}
	var requests, tokens []use
	for _, call := range c.Charges {
		requests, tokens = append(requests, use{at: call.At, amount: 1}), append(tokens, use{at: call.At, amount: call.Tokens})
	}
	c.checkRate("the provider's requests", c.Limits.Requests, requests)
	c.checkRate("the provider's tokens", c.Limits.Tokens, tokens)
}

// checkRate leaves out of every window the first request of each lane after a thaw, which may be the late one.
func (c *checker) checkRate(what string, rate window.Rate, uses []use) {
	slices.SortStableFunc(uses, func(a, b use) int { return a.at.Compare(b.at) })
	late := c.pardons()
	uses = slices.DeleteFunc(uses, func(u use) bool { return late.grant(u.lane, u.at) })
	var sum int64
	oldest := 0
	for _, u := range uses {
		for sum += u.amount; u.at.Sub(uses[oldest].at) >= rate.Per; oldest++ {
			sum -= uses[oldest].amount
		}
		if sum > rate.Count {
			c.fail(withinLimits, "%s: %d in the %s up to %s, where %d are allowed", what, sum, rate.Per, clock(u.at), rate.Count)
		}
	}
}

// checkDoubts wants a fault for each unconfirmed result, with no sign that the request had ended before it.
func (c *checker) checkDoubts() {
	for _, it := range c.Items {
		result := c.result(it)
		if result.Status != client.StatusUnconfirmed {
			continue
		}
		if it.Lane.Channel == slack && len(c.shown[it.Number]) > len(result.MessageIDs) {
			c.fail(honestDoubt, "%s is in Slack's history: %s", it.ref(), result.Error)
		}
		if len(result.Attempts) == 0 {
			c.fail(honestDoubt, "%s was never tried", it.ref())
			continue
		}
		began := result.Attempts[len(result.Attempts)-1].At
		next := slices.IndexFunc(c.Faults, func(f fault) bool { return !f.Clean && !f.Recovered.Before(began) })
		if next < 0 || c.wentOn(it, began, c.Faults[next].Start) {
			c.fail(honestDoubt, "%s was tried at %s, and was not in flight at a fault", it.ref(), clock(began))
		}
	}
}

// wentOn reports whether the dispatcher got past a request before a time. A lane makes one request at a time.
func (c *checker) wentOn(it *item, began, until time.Time) bool {
	if it.Kind.isCall() {
		return slices.ContainsFunc(c.Charges, func(call charge) bool { return call.At.Sub(began) > longestCall && call.At.Before(until) })
	}
	posts := 0
	for _, p := range c.lanes[it.Lane] {
		if p.At.After(began) && p.At.Before(until) {
			posts++
		}
	}
	return posts > 1
}
