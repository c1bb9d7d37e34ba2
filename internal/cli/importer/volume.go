package importer

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/belay-run/belay/internal/core/model"
)

var (
	dataFolder = regexp.MustCompile(
		`^/var/lib/(postgresql|mysql|redis|rabbitmq|mongodb|grafana|influxdb2?|clickhouse|cassandra)(/|$)` +
			`|^/data/db$|/(pg)?data$`)
	uploadFolder = regexp.MustCompile(`/(uploads?|media|storage|attachments|public/system)$`)
	sideFolder   = regexp.MustCompile(`log|conf|cert|ssl|tls|backup|dump|plugin|secret|script|init|^/etc/|/run/`)
)

// mount is one of a service's volumes or tmpfs.
type mount struct {
	types.ServiceVolumeConfig
	key *key
}

func (m mount) named() bool     { return m.Type == types.VolumeTypeVolume && m.Source != "" }
func (m mount) anonymous() bool { return m.Type == types.VolumeTypeVolume && m.Source == "" }

// writableFolder reports whether what the service writes there outlasts its container in Compose.
func (m mount) writableFolder() bool {
	return !m.ReadOnly && (m.Type == types.VolumeTypeVolume || m.Type == types.VolumeTypeBind && !exists(m.Source))
}

// isWithin reports whether a path is a folder, or is below it.
func isWithin(path, folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") }

func (s *service) mounts() (all []mount) {
	for i, k := range s.key.get("volumes").items() {
		all = append(all, mount{s.config.Volumes[i], k})
	}
	tmpfs := s.key.get("tmpfs")
	for _, text := range s.config.Tmpfs {
		target, _, _ := strings.Cut(text, ":")
		all = append(all, mount{types.ServiceVolumeConfig{Type: types.VolumeTypeTmpfs, Target: target}, tmpfs})
	}
	for i := range all {
		all[i].Target = path.Clean(s.literal(all[i].key, all[i].Target))
	}
	return all
}

// volumes makes a StatefulApp of a service that keeps data, and says what becomes of each mount.
func (s *service) volumes() {
	mounts := s.mounts()
	image, known := dataImageOf(s.Spec.Image.Name)
	volume := ""
	switch {
	case s.isOneShot():
	case known:
		volume = s.volumeOfKnown(image, mounts)
	default:
		volume = likeliestVolume(mounts)
	}
	mounted := false
	for _, m := range mounts {
		if volume != "" && m.writableFolder() && isWithin(m.Target, volume) {
			s.keepMount(m)
			mounted = true
		} else {
			s.dropMount(m, volume)
		}
	}
	if volume != "" {
		s.Spec.Stateful = &model.Stateful{Volume: volume}
	}
	if known {
		s.declareImageVolumes(image, volume, mounted)
	}
}

// likeliestVolume picks the mount that is likeliest to hold the data of an image that is not known.
func likeliestVolume(mounts []mount) string {
	for _, fits := range []func(mount) bool{
		func(m mount) bool { return dataFolder.MatchString(m.Target) && !m.anonymous() },
		func(m mount) bool { return m.named() && !sideFolder.MatchString(m.Target) },
		func(m mount) bool { return dataFolder.MatchString(m.Target) || uploadFolder.MatchString(m.Target) },
		mount.named,
	} {
		if i := slices.IndexFunc(mounts, func(m mount) bool { return m.writableFolder() && fits(m) }); i >= 0 {
			return mounts[i].Target
		}
	}
	return ""
}

// volumeOfKnown picks the folder to keep for a well-known image. It is empty if the service has its data in a tmpfs.
func (s *service) volumeOfKnown(image dataImage, mounts []mount) string {
	data := image.data
	moved := s.p.placeholders.reveal(s.env[image.variable].text)
	if path.IsAbs(moved) && !strings.Contains(moved, ",") && !isWithin(moved, data) {
		data = path.Clean(s.literal(s.key.get("environment"), s.env[image.variable].text))
	}
	holds := func(m mount) bool {
		// Some are often given a volume one folder further down. From 18 on, PostgreSQL writes nothing there.
		below := m.Target == data+"/mnesia" || m.Target == data+"/data" && (data != postgresHome || image.unversioned())
		return isWithin(data, m.Target) || below
	}
	under := slices.DeleteFunc(slices.Clone(mounts), func(m mount) bool {
		return !m.writableFolder() || !isWithin(m.Target, data)
	})
	if len(under) > 1 {
		return data
	}
	if i := slices.IndexFunc(mounts, func(m mount) bool { return m.writableFolder() && holds(m) }); i >= 0 {
		return mounts[i].Target
	}
	// As in redis-server --dir /cache.
	texts := slices.Concat(s.config.Entrypoint, s.config.Command)
	for _, v := range s.env {
		texts = append(texts, v.text)
	}
	settings := s.p.placeholders.reveal(strings.Join(texts, " "))
	for _, m := range mounts {
		if m.writableFolder() && !sideFolder.MatchString(m.Target) && !isWithin(m.Target, data) &&
			strings.Contains(settings, m.Target) {
			return m.Target
		}
	}
	if slices.ContainsFunc(mounts, func(m mount) bool { return m.Type == types.VolumeTypeTmpfs && holds(m) }) {
		return ""
	}
	if folder := s.dataArgument(); folder != "" && !isWithin(folder, data) {
		return folder
	}
	return data
}

var dataFlag = regexp.MustCompile(
	`(?:^|\s)(?:--(?:dir|datadir|data-dir|dbpath|db-path|storage\.tsdb\.path)[= ]|^server )(/[\w./-]+)`)

// dataArgument is the folder that a well-known image's command names for its data, if any.
func (s *service) dataArgument() string {
	match := dataFlag.FindStringSubmatch(strings.Join(s.config.Command, " "))
	if match != nil && !s.p.placeholders.anyIn(match[1]) {
		return path.Clean(match[1])
	}
	return ""
}

// declareImageVolumes accounts for each VOLUME of a well-known image, since apply refuses one that is neither kept nor
// scratch.
func (s *service) declareImageVolumes(image dataImage, volume string, mounted bool) {
	k := s.key.get("image")
	for _, folder := range append([]string{image.data}, image.others...) {
		// PostgreSQL has one of its two folders, and if that is not the volume, apply should say so.
		eitherFolder := image.unversioned() && volume == postgresData
		if volume == "" || !isWithin(folder, volume) && !eitherFolder {
			s.scratch(k, folder)
		}
	}
	if volume == "" {
		return
	}
	if !mounted {
		s.remark(k, "it became a StatefulApp, since this image keeps data in %s; its volume starts empty", volume)
	}
	if !mounted && image.unversioned() && volume == image.data {
		s.Spec.Stateful.Volume = ""
	}
	for _, name := range image.settings {
		if _, set := s.env[name]; !set && volume == image.data {
			s.env[name] = variable{text: volume}
			s.remark(k, "%s was added, so that what it keeps there is on its volume", name)
		}
	}
}

func (s *service) scratch(k *key, folder string) {
	if scratch := s.Spec.Image.Scratch; !slices.Contains(scratch, folder) && len(scratch) < model.MaxScratch {
		s.p.set(s.about(k), s.Spec, func(spec *model.Spec) { spec.Image.Scratch = append(spec.Image.Scratch, folder) })
	}
}

// keepMount consumes a mount that is on the app's volume.
func (s *service) keepMount(m mount) {
	m.key.consumeEach("type", "source", "target", "read_only", "bind")
	m.key.get("volume").items()
	s.remark(m.key, "%s is kept on the app's volume, which starts empty; restore into it what it holds now",
		m.Target)
	if !m.named() {
		return
	}
	s.p.root.get("volumes", m.Source, "driver").consumeIf("local")
	users := s.p.volumeUsers[m.Source]
	if i := slices.IndexFunc(users, func(other *service) bool { return other != s }); i >= 0 {
		s.remark(m.key, "the volume at %s is this app's own, and is not shared with %s; "+
			"exchange files over the network", m.Target, users[i].Name)
	}
}

// dropMount says what becomes of a mount that is not on the app's volume, which may be empty.
func (s *service) dropMount(m mount, volume string) {
	const lost = "what it writes to %s is lost whenever it restarts; "
	const copyIn = "put the files that it reads there in the image, or in files and point the app at $BELAY_FILES"
	keepIt := "to keep that, write kind: StatefulApp and volume: " + m.Target
	switch {
	case s.isOneShot():
		keepIt = "a release or a job has no volume, so do that in the app that keeps the data"
	case volume != "":
		keepIt = "an app has one volume, so move that under " + volume
	}
	switch {
	case m.Type == types.VolumeTypeTmpfs:
		s.scratch(m.key, m.Target)
		s.note(m.key, "%s is scratch: it is lost with the instance, as in Compose, "+
			"but is on disk and has the image's files", m.Target)
	case m.anonymous():
		s.scratch(m.key, m.Target)
		s.note(m.key, "it became scratch, so "+lost+"%s", m.Target, keepIt)
	case m.Type == types.VolumeTypeBind && strings.HasSuffix(m.Target, ".sock"):
		s.note(m.key, dropped+"a container reaches none of its cell's sockets, such as %s; "+
			"a proxy's work is done by routes, and the rest needs a process with no image", m.Target)
	case m.ReadOnly && m.named():
		s.note(m.key, dropped+"apps share no volumes, so nothing is mounted at %s; "+
			"put the files in the image, or fetch them over the network", m.Target)
	case m.ReadOnly || m.Type != types.VolumeTypeBind && !m.named():
		s.note(m.key, dropped+"nothing of this machine is mounted at %s; %s", m.Target, copyIn)
	case m.named():
		s.note(m.key, dropped+lost+"%s", m.Target, keepIt)
	case !m.writableFolder():
		s.note(m.key, dropped+"nothing of this machine is mounted, and "+lost+"%s", m.Target, copyIn)
	default:
		s.note(m.key, dropped+"nothing of this machine is mounted, and "+lost+"%s; %s", m.Target, keepIt, copyIn)
	}
}
