package control

// Findings is how many changes the audits have had to make. Any goroutine may call it.
func (c *Controller) Findings() int64 { return c.findings.Load() }

// Unbound says, by each router's ID, on which ports it cannot listen and why. Any goroutine may call it.
func (c *Controller) Unbound() map[string]map[int32]string {
	unbound := map[string]map[int32]string{}
	for _, router := range *c.routers.Load() {
		unbound[router.Id] = router.Unbound
	}
	return unbound
}
