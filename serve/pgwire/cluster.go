package pgwire

// confirm waits until a node of a cluster is as current as the session asks. Messages that have
// arrived together share one confirmation.
func (c *session) confirm() error {
	if c.confirmed || c.engine.Store.Lag() <= c.settings.stale {
		return nil
	}
	ctx, done := c.waiting()
	defer done()
	lag, err := c.engine.Store.Confirm(ctx, c.settings.stale)
	c.confirmed = err == nil && lag == 0
	return err
}
