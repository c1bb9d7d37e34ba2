package doctor

func (f Facts) leaderVersion() string {
	if machines := f.Cluster.GetMachines(); len(machines) > 0 {
		return machines[0].GetVersion()
	}
	return ""
}

func checkVersions(r *report) {
	leader := r.leaderVersion()
	if leader == "" {
		return
	}
	for _, m := range r.Cluster.GetMachines() {
		if version := m.GetVersion(); version != leader && version != "" && !m.GetLost() {
			r.add(Warning, machineName(m),
				"Finish the upgrade: install the same belay everywhere and send it SIGHUP, the servers first.",
				"it runs %s, and the leader %s", version, leader)
		}
	}
	if r.Version != leader {
		r.add(Warning, thisMachine,
			"Use the same belay here as on the servers. If you have just installed it there, send them SIGHUP.",
			"this command is %s, and the leader runs %s", r.Version, leader)
	}
	r.passed("all run %s", leader)
}
