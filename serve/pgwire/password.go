package pgwire

import (
	"crypto/rand"
	"crypto/tls"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"

	"tarn/internal/base/fault"
	"tarn/internal/node/access"
)

const (
	mechanism = "SCRAM-SHA-256"
	// iterations is PostgreSQL's default.
	iterations = 4096
)

// credentials are what lets a client in.
type credentials struct {
	keyring   *access.Keyring
	passwords func() ([]password, error)
	tls       *tls.Config
}

// password is a token, and the same as SCRAM keeps it.
type password struct {
	token  string
	stored scram.StoredCredentials
}

// derivePasswords gives all tokens one salt, so that one challenge does for any of them.
func derivePasswords(tokens []string) (passwords []password, err error) {
	factors := scram.KeyFactors{Salt: rand.Text(), Iters: iterations}
	for _, token := range tokens {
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

// authenticate holds one conversation for each token, and gives the principal of the one that succeeds.
func (h handshake) authenticate(user string) (principal access.Principal, err error) {
	passwords, err := h.passwords()
	if err != nil || h.keyring.Open() {
		return h.keyring.Identify(nil), err
	}
	var first pgproto3.SASLInitialResponse
	if err := h.challenge(&pgproto3.AuthenticationSASL{AuthMechanisms: []string{mechanism}}, &first); err != nil {
		return principal, err
	} else if first.AuthMechanism != mechanism {
		return principal, violation("the only mechanism of authentication is %s", mechanism)
	}
	conversations, nonce := make([]*scram.ServerConversation, len(passwords)), rand.Text()
	var answer string
	for i, known := range passwords {
		server, err := scram.SHA256.NewServer(func(string) (scram.StoredCredentials, error) { return known.stored, nil })
		if err != nil {
			return principal, err
		}
		conversations[i] = server.WithNonceGenerator(func() string { return nonce }).NewConversation()
		if answer, err = conversations[i].Step(string(first.Data)); err != nil {
			return principal, violation("the SCRAM message is malformed")
		}
	}
	var final pgproto3.SASLResponse
	if err := h.challenge(&pgproto3.AuthenticationSASLContinue{Data: []byte(answer)}, &final); err != nil {
		return principal, err
	}
	for i, conversation := range conversations {
		if proof, err := conversation.Step(string(final.Data)); err == nil && conversation.Valid() {
			answer, principal = proof, h.keyring.Identify([]byte(passwords[i].token))
		}
	}
	if !principal.Has(access.Reader) {
		return principal, fault.New(fault.Unauthenticated, "28P01", "password authentication failed for user %q: the password is one of the server's tokens", fault.Excerpt(user))
	}
	h.send(&pgproto3.AuthenticationSASLFinal{Data: []byte(answer)})
	return principal, nil
}

func (h handshake) challenge(question pgproto3.BackendMessage, answer pgproto3.FrontendMessage) error {
	h.send(question)
	h.flush()
	kind, body, err := h.receive(stallLimit, maxStartupBytes)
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
