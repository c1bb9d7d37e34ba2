package doctor

import "fmt"

func enableSettingFix(setting string) string {
	return fmt.Sprintf("Run `ALTER SYSTEM SET %s = on; SELECT pg_reload_conf()`.", setting)
}

func checkDatabase(r *report) {
	if r.Cluster == nil {
		return
	}
	if r.Cluster.GetOnHold() {
		const fix = "In a drill, leave it so. To end the hold, start one of the cluster's own machines. " +
			"If they are all lost, `belay forget` its cells or `belay uncordon` a new one: either ends the hold."
		r.add(Warning, "", fix, "the store was restored and is on hold: in case this is a drill it starts nothing, "+
			"sends no callback and orders no certificate")
	}
	d := r.Cluster.GetDatabase()
	name := d.GetName()
	switch {
	case d == nil:
		r.passed("the store is SQLite, which syncs every commit")
		return
	case d.GetUnreachable():
		r.add(Failure, name, "Check that it runs, and that the servers reach it.",
			"the leader gets no answer from it: %s", d.GetProblem())
		return
	case d.GetProblem() != "":
		r.add(Warning, name, "Let belay's user read pg_settings, pg_stat_replication and pg_replication_slots.",
			"its settings cannot be read: %s", d.GetProblem())
		return
	}
	if !d.GetFsync() {
		r.add(Warning, name, enableSettingFix("fsync"),
			"fsync is off, so a power cut may lose or corrupt the whole store")
	}
	if !d.GetFullPageWrites() {
		r.add(Warning, name, enableSettingFix("full_page_writes")+
			" Only on a file system that never tears a page, such as ZFS, is it safe without.",
			"full_page_writes is off, so a power cut may corrupt the store")
	}
	if d.GetDefaultSynchronousCommit() == "off" {
		r.add(Warning, name, enableSettingFix("synchronous_commit"),
			"synchronous_commit is off; belay turns it on for its own commits, "+
				"but a crash may lose those of the database's other clients")
	}

	const lose = "so a failover may lose changes that were acknowledged"
	switch waits := d.GetSynchronousStandbyNames() != ""; {
	case d.GetStandbys() > 0 && !waits:
		r.add(Warning, name,
			"Set synchronous_standby_names, as to 'ANY 1 (*)'. Commits then wait for a standby, so have two.",
			"it has %s and no synchronous replication, %s", plural(d.GetStandbys(), "standby"), lose)
	case waits && d.GetSynchronousCommit() == "local":
		r.add(Warning, name, enableSettingFix("synchronous_commit"),
			"synchronous_commit is local and waits for no standby, %s", lose)
	case waits && d.GetStandbys() == 0:
		r.add(Failure, name, "Bring a standby back, or empty synchronous_standby_names.",
			"every commit waits for a synchronous standby, and none is connected")
	case waits:
		r.passed("PostgreSQL syncs every commit, and waits for a standby")
	default:
		r.passed("PostgreSQL syncs every commit, and has no standby")
	}
}
