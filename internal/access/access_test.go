package access_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/config"
)

func signedIn(triageToken string) *config.Config {
	return &config.Config{AdminToken: config.NewSecret("root"), Agents: map[string]*config.Agent{
		"triage": {Token: config.NewSecret(triageToken)}, "tokenless": {},
	}}
}

func guard(c *config.Config) *access.Guard { return access.New(func() *config.Config { return c }) }

// request builds one from "METHOD url" and "Name: value" lines. It is handed to the guard, never sent.
func request(line string, headers ...string) *http.Request {
	method, url, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, url, nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	return r
}

func serve(wrap func(http.Handler) http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "served") })).ServeHTTP(w, r)
	return w
}

func TestWebPagesCannotUseTheLoopbackEndpoint(t *testing.T) {
	const post, get = "POST http://127.0.0.1:8780/v1/x", "GET http://127.0.0.1:8780/api"
	g := guard(config.Default())
	for name, c := range map[string]struct {
		request *http.Request
		allowed bool
	}{
		"program":            {request(post), true},
		"localhost":          {request("POST http://LocalHost/x"), true},
		"IPv6":               {request("POST http://[::1]:8780/x"), true},
		"own page":           {request(post, "Sec-Fetch-Site: same-origin", "Origin: http://127.0.0.1:8780"), true},
		"own page, old":      {request(post, "Origin: http://127.0.0.1:8780"), true},
		"typed address":      {request(get, "Sec-Fetch-Site: none"), true},
		"link to the page":   {request("GET http://localhost/", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"), true},
		"framed page":        {request("GET http://localhost/", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: iframe"), false},
		"other site":         {request(post, "Sec-Fetch-Site: cross-site"), false},
		"other port":         {request(post, "Sec-Fetch-Site: same-site"), false},
		"other site, old":    {request(post, "Origin: https://site.example"), false},
		"sandboxed":          {request(post, "Origin: null"), false},
		"read by other site": {request(get, "Origin: https://site.example"), false},
		"rebound name":       {request("GET http://site.example:8780/api", "Sec-Fetch-Site: same-origin"), false},
		"lookalike":          {request("GET http://127.0.0.1.site.example/api"), false},
	} {
		_, refusal := g.Agent(c.request)
		for door, allowed := range map[string]bool{
			"Local": serve(g.Local, c.request).Code != http.StatusForbidden,
			"Admin": serve(g.Admin, c.request).Code != http.StatusForbidden,
			"Agent": refusal == nil,
		} {
			if allowed != c.allowed {
				t.Errorf("%s: %s allowed = %v", name, door, allowed)
			}
		}
	}
}

func TestAdminNeedsTheAdminToken(t *testing.T) {
	for header, allowed := range map[string]bool{
		"Authorization: Bearer root": true, "Authorization: bearer  root": true,
		"Authorization: Bearer tri": false, "Authorization: Bearer roo": false, "Authorization: Bearer ": false,
		"Authorization: root": false, "Cookie: token=root": false,
	} {
		w := serve(guard(signedIn("tri")).Admin, request("GET http://dispatcher.example/metrics?token=root", header))
		if allowed != (w.Body.String() == "served") {
			t.Errorf("%s: %d %s", header, w.Code, w.Body)
		}
		var body struct{ Error struct{ Message string } }
		if !allowed && (w.Code != http.StatusUnauthorized || w.Header().Get("WWW-Authenticate") == "" ||
			json.Unmarshal(w.Body.Bytes(), &body) != nil || !strings.Contains(body.Error.Message, "admin_token")) {
			t.Errorf("%s: %d %s", header, w.Code, w.Body)
		}
	}
}

func TestAgent(t *testing.T) {
	off, on := guard(config.Default()), guard(signedIn("tri"))
	for _, c := range []struct {
		guard   *access.Guard
		headers string
		agent   string
		status  int
	}{
		{off, "Authorization: Bearer sk-real", "", 0},
		{off, "Dispatch-Agent: anyone", "anyone", 0},
		{off, "Dispatch-Agent: a.>", "", 400},
		{off, "Dispatch-Agent: dispatcher", "", 400},
		{off, "Dispatch-Agent: a|Dispatch-Agent: b", "", 400},
		{on, "Authorization: Bearer tri", "triage", 0},
		{on, "x-api-key: tri", "triage", 0},
		{on, "api-key: tri|Dispatch-Agent: triage", "triage", 0},
		{on, "Authorization: Bearer sk-real|x-api-key: tri", "triage", 0},
		{on, "x-api-key: tri|Dispatch-Agent: other", "", 403},
		{on, "x-api-key: root|Dispatch-Agent: other", "other", 0},
		{on, "x-api-key: root", "", 0},
		{on, "x-api-key: root|Dispatch-Agent: dispatcher", "", 400},
		{on, "x-api-key: wrong", "", 401},
		{on, "x-api-key: |Dispatch-Agent: tokenless", "", 401},
	} {
		agent, refusal := c.guard.Agent(request("POST http://localhost/v1/messages", strings.Split(c.headers, "|")...))
		status := 0
		if refusal != nil {
			status = refusal.Status
		}
		if agent != c.agent || status != c.status {
			t.Errorf("%s: %q, %d", c.headers, agent, status)
		}
	}
}

func TestReloadAppliesAtOnce(t *testing.T) {
	var current *config.Config
	g := access.New(func() *config.Config { return current })
	for _, token := range []string{"old", "new"} {
		current = signedIn(token)
		for _, key := range []string{"old", "new"} {
			if agent, _ := g.Agent(request("POST /v1/x", "api-key: "+key)); (agent == "triage") != (key == token) {
				t.Errorf("key %s under token %s names %q", key, token, agent)
			}
		}
	}
}

func TestDialAddress(t *testing.T) {
	for listen, want := range map[string]string{":1": "127.0.0.1:1", "0.0.0.0:1": "127.0.0.1:1", "[::]:1": "127.0.0.1:1", "[::1]:1": "[::1]:1", "host:1": "host:1"} {
		if got := access.DialAddress(listen); got != want {
			t.Errorf("%s: %s", listen, got)
		}
	}
}

func BenchmarkAgent(b *testing.B) {
	for name, c := range map[string]*config.Config{"off": config.Default(), "on": signedIn("tri")} {
		g, r := guard(c), request("POST http://127.0.0.1:8780/v1/x", "Authorization: Bearer tri")
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, refusal := g.Agent(r); refusal != nil {
					b.Fatal(refusal)
				}
			}
		})
	}
}

func FuzzOnlyATokenNamesAnAgent(f *testing.F) {
	f.Add("bearer  t-triage ", "", "triage", "localhost", "null")
	f.Add("Basic t-triage", "root", "other", "[::1]:80", "http://[::1]:80")
	on, off := guard(signedIn("t-triage")), guard(&config.Config{})
	f.Fuzz(func(t *testing.T, authorization, key, claimed, host, origin string) {
		r := request("POST http://localhost/v1/messages")
		r.Host, r.Header = host, http.Header{"Authorization": {authorization}, "X-Api-Key": {key}, access.AgentHeader: {claimed}, "Origin": {origin}}
		carries := func(token string) bool { return key == token || strings.Contains(authorization, token) }
		if agent, refusal := on.Agent(r); refusal == nil && !carries("root") && (!carries("t-triage") || agent != "triage") {
			t.Errorf("signed in as %q", agent)
		}
		if agent, refusal := off.Agent(r); refusal == nil && (agent != claimed || strings.ContainsAny(agent, ". *>\r\n")) {
			t.Errorf("named %q", agent)
		}
	})
}
