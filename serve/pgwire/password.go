package pgwire

import (
	"crypto/rand"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"

	"tarn/internal/fault"
	"tarn/internal/query"
)

const (
	mechanism = "SCRAM-SHA-256"
	// iterations is PostgreSQL's default.
	iterations = 4096
)

// password is a token as SCRAM keeps it.
type password struct {
	stored scram.StoredCredentials
	role   query.Role
}

// derivePasswords gives all tokens one salt, so that one challenge does for any of them.
func (config Config) derivePasswords() (passwords []password, err error) {
	factors := scram.KeyFactors{Salt: rand.Text(), Iters: iterations}
	for i, token := range []string{config.ReadToken, config.WriteToken, config.AdminToken} {
		if token == "" {
			continue
		}
		client, err := scram.SHA256.NewClientUnprepped("", token, "")
		if err != nil {
			return nil, err
		}
		stored, err := client.GetStoredCredentialsWithError(factors)
		if err != nil {
			return nil, err
		}
		passwords = append(passwords, password{stored, query.Reader + query.Role(i)})
	}
	return passwords, nil
}

// authenticate holds one conversation for each token, and gives the role of the one that succeeds.
func (c *session) authenticate() error {
	passwords, err := c.server.passwords()
	if err != nil {
		return err
	} else if len(passwords) == 0 {
		c.role = query.Admin
		return nil
	}
	var first pgproto3.SASLInitialResponse
	if err := c.challenge(&pgproto3.AuthenticationSASL{AuthMechanisms: []string{mechanism}}, &first); err != nil {
		return err
	} else if first.AuthMechanism != mechanism {
		return violation("the only mechanism of authentication is %s", mechanism)
	}
	conversations, nonce := make([]*scram.ServerConversation, len(passwords)), rand.Text()
	var answer string
	for i, known := range passwords {
		server, err := scram.SHA256.NewServer(func(string) (scram.StoredCredentials, error) { return known.stored, nil })
		if err != nil {
			return err
		}
		conversations[i] = server.WithNonceGenerator(func() string { return nonce }).NewConversation()
		if answer, err = conversations[i].Step(string(first.Data)); err != nil {
			return violation("the SCRAM message is malformed")
		}
	}
	var final pgproto3.SASLResponse
	if err := c.challenge(&pgproto3.AuthenticationSASLContinue{Data: []byte(answer)}, &final); err != nil {
		return err
	}
	for i, conversation := range conversations {
		if proof, err := conversation.Step(string(final.Data)); err == nil && conversation.Valid() {
			answer, c.role = proof, passwords[i].role
		}
	}
	if c.role == 0 {
		return fault.New(fault.Unauthenticated, "28P01", "password authentication failed for user %q: the password is one of the server's tokens", fault.Excerpt(c.user))
	}
	c.send(&pgproto3.AuthenticationSASLFinal{Data: []byte(answer)})
	return nil
}

func (c *session) challenge(question pgproto3.BackendMessage, answer pgproto3.FrontendMessage) error {
	c.send(question)
	c.flush()
	kind, body, err := c.receive(stallLimit, maxStartupBytes)
	switch {
	case err != nil:
		return err
	case kind == 'X':
		return errGone
	case kind != 'p':
		return violation("a password was expected, and the message is of type %q", kind)
	}
	return decode(answer, body)
}
