package e2e_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/llmbudget/schedule"
	"github.com/dispatcher/dispatcher/testing/fakellm"
)

const oneAtATime = "concurrency: {max: 1}"

// occupy has a call take the provider's slot until the returned function runs.
func (d *llmFleet) occupy(a *fakeModel) (release func()) {
	gate, before := make(chan struct{}), a.Stats().Calls
	a.Script(fakellm.Reply{Gate: gate})
	d.submit("occupier", chatCall("", "occupy"))
	a.awaitCalls(before + 1)
	return func() { close(gate) }
}

func TestLLMHighCallOvertakesLowOnes(t *testing.T) {
	t.Parallel()
	a := fakeGPT(t, fakellm.Config{})
	d := startLLM(t, llmConfig("", a.with(oneAtATime)))
	release := d.occupy(a)
	low := chatCall("", "batch")
	low.Priority = client.PriorityLow
	for range 200 {
		d.submit("batch", low)
	}
	urgent := d.postLater(d.Context(), chatBody("urgent"), "Dispatch-Priority", "HIGH")
	d.awaitQueued(201)
	release()
	answersWith(t, <-urgent, http.StatusOK, "")
	equal(t, "the next call", a.Calls()[1].Prompt, "urgent")
}

func TestLLMNoEndingLeaksASlot(t *testing.T) {
	t.Parallel()
	a := fakeGPT(t, fakellm.Config{})
	d := startLLM(t, llmConfig("", a.with(oneAtATime)))
	streamed := chatBody(llmPrompt, `"stream":true`)
	a.Script(fakellm.Reply{Fault: fakellm.Stall, After: 2})
	d.leaveAfter(2, streamed)
	equal(t, "the next stream", streamedText(d.post(chatPath, streamed).body), fakellm.DefaultText)

	a.Script(fakellm.Reply{Fault: fakellm.Hang})
	running := d.submit("agent", chatCall("running", llmPrompt))
	a.awaitCalls(3)
	waiting := d.submit("agent", chatCall("waiting", llmPrompt))
	connection, hangUp := context.WithCancel(d.Context())
	d.postLater(connection, chatBody(llmPrompt))
	d.awaitQueued(2)
	equal(t, "why it waits", d.Explain(waiting.Ref).Waiting.State, "concurrency")
	hangUp()
	d.cancel("waiting")
	endsAs(t, d.Await(waiting), client.StatusCancelled, "cancelled")
	d.awaitQueued(0)
	d.cancel("running")
	endsAs(t, d.Await(running), client.StatusCancelled, "cancelled", "a:cancelled")

	d.Reload(llmConfig("", a.with(oneAtATime+", timeout: 200ms")))
	a.Fail(fakellm.Hang)
	endsAs(t, d.call(chatCall("", llmPrompt)), client.StatusUnconfirmed, "unconfirmed", "a:unconfirmed")
	a.Heal()
	d.Reload(llmConfig("", a.with(oneAtATime)))
	endsAs(t, d.call(chatCall("", llmPrompt)), client.StatusCompleted, "", "a:completed")
	equal(t, "in flight", d.budget("a").InFlight, 0)
}

func TestLLMDeadlinesEndCallsUnsent(t *testing.T) {
	t.Parallel()
	a := fakeGPT(t, fakellm.Config{})
	d := startLLM(t, llmConfig("", a.with("rate_limit: {rpm: 1, window_ms: 3600000}")))
	d.PauseProvider("a")
	hurried, patient := chatCall("", "hurried"), chatCall("", "patient")
	hurried.TTL, patient.TTL = client.Duration(200*time.Millisecond), client.Duration(10*time.Minute)
	first, second := d.submit("agent", hurried), d.submit("agent", patient)
	endsAs(t, d.Await(first), client.StatusExpired, "deadline_exceeded")
	d.ResumeProvider("a")
	endsAs(t, d.Await(second), client.StatusCompleted, "", "a:completed")

	// The next room is an hour away, so there is no point in waiting ten minutes.
	endsAs(t, d.call(patient), client.StatusExpired, "deadline_unreachable")
	answersWith(t, d.post(chatPath, chatBody(llmPrompt)), http.StatusGatewayTimeout, "deadline_unreachable")
	if s := d.budget("a"); s.RequestsUsed != 1 || s.Queued != 0 || s.Counters.Expired != 3 || a.Stats().Calls != 1 {
		t.Errorf("%+v", s)
	}
}

func TestLLMFullQueueSaysWhenToTryAgain(t *testing.T) {
	t.Parallel()
	a := fakeGPT(t, fakellm.Config{})
	d := startLLM(t, llmConfig("queue: {max_calls: 2}", a.with(oneAtATime)))
	release := d.occupy(a)
	d.submit("agent", chatCall("", "one"))
	d.submit("agent", chatCall("", "two"))
	refused := d.call(chatCall("three", "three"))
	endsAs(t, refused, client.StatusRejected, "queue_full")
	answer := d.post(chatPath, chatBody("four"), "Dispatch-Agent", "agent")
	answersWith(t, answer, http.StatusTooManyRequests, "queue_full")
	if refused.RetryAfter <= 0 || answer.header.Get("Retry-After") == "" || answer.header.Get("X-Should-Retry") != "true" {
		t.Errorf("retry_after %v, headers %v", refused.RetryAfter, answer.header)
	}
	other := d.submit("other", chatCall("", "another agent"))
	release()
	endsAs(t, d.Await(other), client.StatusCompleted, "", "a:completed")
	endsAs(t, d.call(chatCall("three", "three")), client.StatusCompleted, "", "a:completed")
}

func TestLLMQueueThatIsFullOfBytesSaysWhenToTryAgain(t *testing.T) {
	t.Parallel()
	d := startLLM(t, llmConfig("queue: {max_bytes_per_agent: 1MiB}", fakeGPT(t, fakellm.Config{})))
	d.PauseProvider("a")
	large := strings.Repeat("a", 600<<10)
	d.submit("agent", chatCall("", large))
	answer := d.post(chatPath, chatBody(large), "Dispatch-Agent", "agent", "Idempotency-Key", "k")
	answersWith(t, answer, http.StatusTooManyRequests, "queue_full")
	equal(t, "the advice", answer.header.Get("Retry-After")+" "+answer.header.Get("X-Should-Retry"), "1 true")
}

func TestLLMStopFinishesWhatIsInFlightAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	a := fakeGPT(t, fakellm.Config{})
	d := startLLM(t, llmConfig("", a.with(oneAtATime)))
	gate := make(chan struct{})
	a.Script(fakellm.Reply{Gate: gate})
	running := d.submit("agent", chatCall("", "running"))
	a.awaitCalls(1)
	kept := d.submit("agent", chatCall("", "kept"))
	turnedAway := d.postLater(d.Context(), chatBody("over HTTP"))
	d.awaitQueued(2)
	stopped := make(chan struct{})
	go func() { d.Stop(); close(stopped) }()
	answersWith(t, <-turnedAway, http.StatusServiceUnavailable, "stopping")
	close(gate)
	<-stopped
	d.Restart()
	endsAs(t, d.Await(running), client.StatusCompleted, "", "a:completed")
	endsAs(t, d.Await(kept), client.StatusCompleted, "", "a:completed")
	equal(t, "calls", a.Stats().Calls, 2)
}

func TestLLMCrashLeavesOnlyTheCallInFlightUnconfirmed(t *testing.T) {
	t.Parallel()
	a := fakeGPT(t, fakellm.Config{})
	d := startLLM(t, llmConfig("", a.with(oneAtATime)))
	a.Script(fakellm.Reply{Fault: fakellm.Hang})
	running := d.submit("agent", chatCall("running", "running"))
	a.awaitCalls(1)
	// Together these are more than is kept in memory, so some are read again when their turn comes.
	var kept []client.Receipt
	for range 5 {
		kept = append(kept, d.submit("agent", chatCall("", strings.Repeat("a", 4<<20))))
	}
	d.Kill()
	d.Restart()
	endsAs(t, d.Await(running), client.StatusUnconfirmed, "unconfirmed", "a:unconfirmed")
	for _, receipt := range kept {
		endsAs(t, d.Await(receipt), client.StatusCompleted, "", "a:completed")
	}
	endsAs(t, d.call(chatCall("running", "running")), client.StatusUnconfirmed, "unconfirmed", "a:unconfirmed")
	equal(t, "calls", a.Stats().Calls, 6)
}

func TestLLMAgentsCapHoldsUpNobodyElse(t *testing.T) {
	t.Parallel()
	a := fakeGPT(t, fakellm.Config{})
	d := startLLM(t, llmConfig("agents: {occupier: {max_concurrency: 1}}", a))
	release := d.occupy(a)
	second := d.submit("occupier", chatCall("", "second"))
	endsAs(t, d.call(chatCall("", "another agent")), client.StatusCompleted, "", "a:completed")
	equal(t, "queued", d.budget("a").Concurrency["plain"], schedule.Concurrency{Limit: 32, InFlight: 1, Queued: 1})
	release()
	endsAs(t, d.Await(second), client.StatusCompleted, "", "a:completed")
}

func TestLLMLoopGuardRefusesARunawayAgent(t *testing.T) {
	t.Parallel()
	a := fakeGPT(t, fakellm.Config{})
	d := startLLM(t, llmConfig("loops: {mode: halt}", a))
	for range 500 {
		if answer := d.post(chatPath, chatBody(llmPrompt), "Dispatch-Agent", "agent"); answer.status != http.StatusOK {
			equal(t, "x-should-retry", answer.header.Get("X-Should-Retry"), "false")
			endsAs(t, d.call(chatCall("", llmPrompt)), client.StatusRejected, answer.get("error.code"))
			return
		}
	}
	t.Error("the same call was answered 500 times")
}
