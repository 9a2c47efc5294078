package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/dispatcher/dispatcher/internal/broker/brokertest"
)

func TestClusterSignsInToAnExistingServerOverTLS(t *testing.T) {
	t.Parallel()
	for name, secure := range map[string]func(*testing.T, *server.Options) (natsKey string){
		"creds": trustAnOperator,
		"token": func(_ *testing.T, options *server.Options) string {
			options.Authorization = "xoxb-cluster"
			return `token: "${SECRET}"`
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClusterRig(t, "")
			cert, key := brokertest.Certificate(t, t.TempDir(), "127.0.0.1")
			options := &server.Options{
				JetStream: true, TLSTimeout: 30, AuthTimeout: 30,
				TLSConfig: orFail(server.GenTLSConfig(&server.TLSConfigOpts{CertFile: cert, KeyFile: key}))(t),
			}
			c.natsKeys = fmt.Sprintf("%s, tls: {ca: %q}", secure(t, options), cert)
			c.node = brokertest.Run(t, options)
			d := c.holder("")
			d.post("/v1/send/ops", `{"text":"signed in"}`)
			orFail(c.slack.WaitPosts(d.Context(), 1))(t)
			c.shows("signed in")
		})
	}
}

// trustAnOperator sets the server up as a hosted one is: accounts are signed, and have a quota.
func trustAnOperator(t *testing.T, options *server.Options) (natsKey string) {
	public := func(key nkeys.KeyPair) string { return orFail(key.PublicKey())(t) }
	operator, resolver := orFail(nkeys.CreateOperator())(t), &server.MemAccResolver{}
	account := func(limits jwt.JetStreamLimits) nkeys.KeyPair {
		key := orFail(nkeys.CreateAccount())(t)
		claims := jwt.NewAccountClaims(public(key))
		claims.Limits.JetStreamLimits = limits
		if err := resolver.Store(public(key), orFail(claims.Encode(operator))(t)); err != nil {
			t.Fatal(err)
		}
		return key
	}
	options.TrustedKeys, options.AccountResolver = []string{public(operator)}, resolver
	options.SystemAccount = public(account(jwt.JetStreamLimits{}))
	fleet := account(jwt.JetStreamLimits{DiskStorage: 1 << 30, MemoryStorage: 64 << 20, Streams: 10, Consumer: 10})

	user := orFail(nkeys.CreateUser())(t)
	token := orFail(jwt.NewUserClaims(public(user)).Encode(fleet))(t)
	path := filepath.Join(t.TempDir(), "dispatcher.creds")
	if err := os.WriteFile(path, orFail(jwt.FormatUserConfig(token, orFail(user.Seed())(t)))(t), 0o600); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("creds: %q", path)
}
