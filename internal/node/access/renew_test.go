package access

import "testing"

func TestTokenCountsAgainAfterATimeWithoutTokens(t *testing.T) {
	locked := NewKeyring(Tokens{WriteToken: "writer"})
	meanwhile := NewKeyring(Tokens{}).Renew(locked.Identify([]byte("writer")))
	if role := locked.Renew(meanwhile).role; role != Writer {
		t.Errorf("the role is %d, not %d", role, Writer)
	}
}
