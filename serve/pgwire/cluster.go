package pgwire

import "time"

// confirm waits until a node of a cluster is as current as the session asks. Messages that have
// arrived together share one confirmation.
func (c *session) confirm() error { return c.confirmWithin(c.settings.stale) }

func (c *session) confirmWithin(stale time.Duration) error {
	if c.confirmed || c.engine.Store.Lag() <= stale {
		return nil
	}
	ctx, done := c.waiting()
	defer done()
	lag, err := c.engine.Store.Confirm(ctx, stale)
	c.confirmed = err == nil && lag == 0
	return err
}

// checkLeads confirms too, since a write that finds no row to change never reaches the log.
func (c *session) checkLeads() error {
	if err := c.engine.Store.CheckLeads(); err != nil {
		return err
	}
	return c.confirmWithin(0)
}
