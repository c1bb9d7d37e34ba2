package manifest

import (
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// otherToolsFields says what to do about fields that other tools give an app, and that no field of belay's stands
// for. The nearest name would mislead: disk is no misspelling of dir.
var otherToolsFields = []struct{ words, fix string }{
	{"disk disks disklimit diskquota disksize ephemeraldisk storage",
		"belay neither reserves nor limits disk space, so remove it; to keep data, write kind: StatefulApp"},
	{"cpu cpus cpulimit cpushares cores",
		"belay neither reserves nor limits CPU, so remove it; tags can give an app cells of its own"},
	{"resources limits limit requests reservations",
		"write memory to reserve memory and memory_limit to limit it; belay has neither for CPU or disk space"},
	{"volumes mounts volumemounts",
		"a StatefulApp keeps one folder, its volume; files gives an app small files, and source a folder of yours"},
	{"build dockerfile buildpack buildpacks", "belay builds nothing; name a pushed image, or a built folder as source"},
	{"dependson links needs", "refer to the other app as ${app.NAME} in env, and a first deploy waits for it"},
	{"restart restartpolicy", "belay restarts an app whenever it exits, so remove it; on_crash says how soon"},
	{"envfile envfrom secrets secret", "write variables under env, and a secret there as ${secret.NAME}"},
	{"ports expose", "write routes to publish the app, port for an image's own port, and extra_ports for further ones"},
	{"schedule cron", "write it with its command under jobs"},
	{"labels annotations", "belay has no labels, so remove it; tags choose cells, and routes publish the app"},
	{"network networks networkmode", "belay has no networks to choose from; any app reaches another as ${app.NAME}"},
}

// hint says what to do about a key that is one of otherToolsFields. It is empty for any other.
func hint(key string) string {
	for _, other := range otherToolsFields {
		if slices.Contains(strings.Fields(other.words), yamldoc.Fold(key)) {
			return other.fix
		}
	}
	return ""
}
