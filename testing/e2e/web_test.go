package e2e_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/dispatcher/dispatcher/testing/harness"
)

// serve runs a fake until the test ends.
func serve(t testing.TB, fake http.Handler) (url string) {
	server := httptest.NewServer(fake)
	t.Cleanup(server.Close)
	return server.URL
}

// request posts a body, or gets without one. The header is names and values in turn.
func request(ctx context.Context, web *http.Client, url, body string, header ...string) (*http.Response, error) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	r, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	return web.Do(r)
}

// webAnswer has an error if the request failed, and then status 0, or if its body was cut short.
type webAnswer struct {
	status int
	header http.Header
	body   string
	err    error
}

func readAnswer(response *http.Response, err error) webAnswer {
	if err != nil {
		return webAnswer{body: err.Error(), err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return webAnswer{response.StatusCode, response.Header, string(body), err}
}

// askWeb makes a [request] that must be answered in full.
func askWeb(t testing.TB, d *harness.Dispatcher, path, body string, header ...string) webAnswer {
	t.Helper()
	answer := readAnswer(request(d.Context(), http.DefaultClient, d.URL()+path, body, header...))
	return orFail(answer, answer.err)(t)
}

func (a webAnswer) get(path string) string { return gjson.Get(a.body, path).String() }

// expect checks the status, and then JSON paths and their values, given in turn.
func (a webAnswer) expect(t testing.TB, status int, fields ...string) webAnswer {
	t.Helper()
	ok := a.status == status
	for i := 0; i < len(fields); i += 2 {
		ok = ok && a.get(fields[i]) == fields[i+1]
	}
	if !ok {
		t.Errorf("want %d %v, got %d %s", status, fields, a.status, a.body)
	}
	return a
}

// answersWith ends the test unless the status and the error code, which may be empty, are these.
func answersWith(t testing.TB, answer webAnswer, status int, code string) {
	t.Helper()
	if answer.status != status || answer.get("error.code") != code {
		t.Fatalf("got %d %s, want %d with error code %q", answer.status, answer.body, status, code)
	}
}
