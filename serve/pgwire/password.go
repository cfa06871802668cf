package pgwire

import (
	"crypto/rand"
	"crypto/tls"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"

	"tarn/internal/base/fault"
	"tarn/internal/node"
)

const (
	mechanism = "SCRAM-SHA-256"
	// iterations is PostgreSQL's default.
	iterations = 4096
)

// access is what lets a client in.
type access struct {
	// tokens is in the order of the roles.
	tokens    [3]string
	passwords func() ([]password, error)
	tls       *tls.Config
}

// password is a token, and the same as SCRAM keeps it.
type password struct {
	token  string
	stored scram.StoredCredentials
}

// roleOf is for a token that the client has proved to know. It returns 0 if that gives no rights.
func (a *access) roleOf(token string) (role node.Role) {
	if a.tokens == [3]string{} {
		return node.Admin
	}
	for i, known := range a.tokens {
		if known != "" && known == token {
			role = node.Reader + node.Role(i)
		}
	}
	return role
}

// derivePasswords gives all tokens one salt, so that one challenge does for any of them.
func (a *access) derivePasswords() (passwords []password, err error) {
	factors := scram.KeyFactors{Salt: rand.Text(), Iters: iterations}
	for _, token := range a.tokens {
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
		passwords = append(passwords, password{token, stored})
	}
	return passwords, nil
}

// authenticate holds one conversation for each token, and gives the role of the one that succeeds.
func (c *session) authenticate() error {
	passwords, err := c.access.passwords()
	if err != nil {
		return err
	} else if len(passwords) == 0 {
		c.role = node.Admin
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
			answer, c.token = proof, passwords[i].token
		}
	}
	if c.role = c.access.roleOf(c.token); c.role == 0 {
		return fault.New(fault.Unauthenticated, "28P01", "password authentication failed for user %q: the password is one of the server's tokens", fault.Excerpt(c.user))
	}
	c.send(&pgproto3.AuthenticationSASLFinal{Data: []byte(answer)})
	return nil
}

// followAccess gives the session the rights that its token has now.
func (c *session) followAccess() error {
	if current := c.server.access.Load(); current != c.access {
		c.access, c.role = current, current.roleOf(c.token)
	}
	if c.role == 0 {
		return fault.New(fault.Unauthenticated, "28P01", "the token of this connection has been replaced; connect again with the new one")
	}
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
