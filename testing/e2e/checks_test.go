package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/client"
)

// orFail gives the value of a call that must not fail, as in orFail(f())(t).
func orFail[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q is missing from: %s", part, text)
	}
}

// endsAs checks a result's status and reason, and its attempts, each written as where:outcome.
func endsAs(t testing.TB, result client.Result, status client.Status, reason string, attempts ...string) {
	t.Helper()
	var made []string
	for _, attempt := range result.Attempts {
		made = append(made, attempt.Where+":"+attempt.Outcome)
	}
	if result.Status != status || result.Reason != reason || fmt.Sprint(made) != fmt.Sprint(attempts) {
		t.Fatalf("%s ended %s/%s after %v (%s), want %s/%s after %v", result.Ref, result.Status, result.Reason, made, result.Error, status, reason, attempts)
	}
}

func rejectedAs(t *testing.T, result client.Result, reason string) {
	t.Helper()
	if result.Status != client.StatusRejected || result.Reason != reason {
		t.Errorf("want rejected as %s, got %+v", reason, result)
	}
}
