package webhook

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"testing"

	"github.com/dispatcher/dispatcher/channels"
	"github.com/dispatcher/dispatcher/channels/channeltest"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/testing/fakechat"
)

func withSecret(secret string) channeltest.Platform {
	return channeltest.Platform{
		Fake: func(options fakechat.Options) *fakechat.Server {
			options.Token = encodedSecret
			return fakechat.NewWebhook(options)
		},
		New: func(url string, s channeltest.Settings) (channels.Adapter, error) {
			return New(Options{URL: url + "/" + channeltest.Secret, Secret: secret, AllowBroadcast: s.AllowBroadcast})
		},
		Thread: "t-1", Mention: "alice", Pinged: "alice", Edits: true, Files: true, Silent: true, Broadcasts: true,
		Verbatim: true, Idempotent: true, Hopeless: fakechat.RefuseWith(http.StatusUnprocessableEntity, "no"),
	}
}

var encodedSecret = "whsec_" + base64.StdEncoding.EncodeToString([]byte(channeltest.Secret))

func TestConforms(t *testing.T) { channeltest.Run(t, withSecret(encodedSecret)) }
func FuzzText(f *testing.F)     { channeltest.Fuzz(f, withSecret(encodedSecret)) }

func TestSecrets(t *testing.T) {
	for secret, want := range map[string]channels.Kind{channeltest.Secret: channels.Sent, "whsec_b3RoZXI=": channels.BadCredential, "": channels.BadCredential} {
		rig := withSecret(secret).Start(t, channeltest.Settings{})
		rig.Expect(rig.Post("x"), want)
	}
	if _, err := New(Options{URL: "http://127.0.0.1", Secret: "whsec_!"}); err == nil {
		t.Error("a malformed secret was taken")
	}
}

func TestAttemptsAreIdentical(t *testing.T) {
	rig := withSecret(encodedSecret).Start(t, channeltest.Settings{})
	post := rig.Prepare(client.Message{Envelope: client.Envelope{Run: "r"}, Text: "**hi**"})[0]
	rig.Once(fakechat.ErrorPage(http.StatusServiceUnavailable))
	rig.Expect(post, channels.Unavailable)
	rig.Expect(post, channels.Sent)
	want := []byte(`{"type":"message.posted","id":"id","ref":"agent/chat/id","agent":"agent","channel":"chat","text":"**hi**","format":"markdown","run":"r"}`)
	for _, request := range rig.Fake.Requests() {
		if !bytes.Equal(request.Body, want) || request.Header.Get("Webhook-Id") != post.Key {
			t.Errorf("got %s with %v", request.Body, request.Header)
		}
	}
}
