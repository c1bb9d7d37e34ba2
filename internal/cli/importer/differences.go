package importer

import "github.com/belay-run/belay/internal/core/phrase"

// This file names the differences that no key of a file stands for: those between Compose's defaults and belay's.

// noteUnreachable names a service that others reach by its name in Compose, and that nothing reaches here.
func (s *service) noteUnreachable() {
	alone := len(s.p.services) == 1 && s.Spec.Image.Port == 0
	if s.isOneShot() || alone || len(s.Routes) > 0 || len(s.callers) > 0 {
		return
	}
	s.remark(nil,
		"nothing can reach it: it has no route, and no app has its address; if it serves, add a route, "+
			"or give its callers ${app.%s} in place of the host name %s", s.Name, s.config.Name)
}

// noteDefaults has one note for each default, with the apps that it concerns.
func (p *project) noteDefaults() {
	for _, d := range []struct {
		key      string
		concerns func(*service) bool
		text     string
	}{
		{
			"networks", func(s *service) bool {
				return len(p.services) > 1 && (s.Spec.Image.Port != 0 || len(s.callers) > 0)
			},
			"the host names of %s do not resolve, as they do on Compose's network; " +
				"those in env, commands and configs were replaced, " +
				"and one in an image or its code needs ${app.NAME} passed to it",
		},
		{
			"restart", func(s *service) bool {
				return s.config.Restart == "" && s.key.get("deploy", "restart_policy") == nil
			},
			"belay restarts %s after any exit, where Compose by default does not; " +
				"make a command that should end a release or a job",
		},
		{
			"update_config", func(s *service) bool { return s.Spec.Stateful == nil && !s.ordersUpdates },
			"a change to %s starts the new instance before the old one stops, where Compose stops it first; " +
				"write strategy: recreate if two must never run at once",
		},
		{
			"healthcheck", func(s *service) bool { return s.Spec.Ready == nil },
			"a deploy of %s fails unless it is ready within the start_timeout of 60s, " +
				"where Compose waits for nothing; " +
				"ready means that the image's HEALTHCHECK passes, or else that its port is open",
		},
		{
			"cap_add", func(*service) bool { return true },
			"belay runs %s without Docker's NET_RAW capability, which some builds of ping need, and sets PORT",
		},
	} {
		var names []string
		for _, s := range p.services {
			if !s.isOneShot() && d.concerns(s) {
				names = append(names, s.Name)
			}
		}
		if len(names) > 0 {
			p.note(p.main.about("default "+d.key), d.text, firstFew(names))
		}
	}
}

// noteSharedNames warns that apps without a prefix take the place of any others of those names.
func (im *importer) noteSharedNames(at position, apps []*app) {
	if im.prefix != "" || im.Name != nil {
		return
	}
	var names []string
	volumes := ""
	for _, a := range apps {
		names = append(names, a.Name)
		if a.Spec.Stateful != nil {
			volumes = ", and takes over its volume"
		}
	}
	im.note(noteTarget{position: at},
		"names are shared by the whole cluster, so applying %s replaces any other stack's app of the same name%s; "+
			"pass --name to give this stack names of its own", firstFew(names), volumes)
}

func firstFew(names []string) string { return phrase.List(names, 8) }
