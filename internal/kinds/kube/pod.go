package kube

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// Pod is what belay takes from a pod's template: the variables and the mounted files of its one container.
type Pod struct {
	// Container is that one's name.
	Container string
	// CheckVariable and CheckMount refuse what the kind sets itself.
	CheckVariable func(name string) error
	CheckMount    func(path, content string) error

	// These get templates, by name and by path in the container.
	Env, Mounts map[string]string
}

// PodSpec reads the spec of a pod's template into p.
func (d *Document) PodSpec(p Pod) func(value) {
	return func(v value) {
		volumes := map[string]volume{}
		v.Object("{containers: [...]}", fields{
			"containers":       skip, // They are read last, since they refer to the volumes.
			"volumes":          Each(func(v value) { readVolume(v, volumes) }),
			"initContainers":   NoSidecars,
			"imagePullSecrets": d.PullSecrets,
		}.
			With(NoIsolation, "securityContext", "runtimeClassName", "hostUsers").
			With(Refused("members use their cells' name resolution", "remove it, and set the cells up instead"),
				"hostAliases", "dnsConfig").
			With(OwnScheduling, "affinity", "nodeName", "nodeSelector", "tolerations", "topologySpreadConstraints").
			With(OnlyKubernetes, "activeDeadlineSeconds", "automountServiceAccountToken", "dnsPolicy",
				"enableServiceLinks", "hostIPC", "hostNetwork", "hostPID", "hostname", "os", "overhead",
				"preemptionPolicy", "priority", "priorityClassName", "readinessGates", "resourceClaims",
				"restartPolicy", "schedulerName", "schedulingGates", "serviceAccount", "serviceAccountName",
				"setHostnameAsFQDN", "shareProcessNamespace", "subdomain", "terminationGracePeriodSeconds"))
		if containers := v.Field("containers"); containers.Shape != yamldoc.Nothing {
			containers.Each(func(v value) { d.readContainer(v, p, volumes) })
		}
	}
}

func (d *Document) readContainer(v value, p Pod, volumes map[string]volume) {
	if v.Shape == yamldoc.Mapping && v.Field("name").Raw != p.Container {
		v.Fail("it is not the container "+model.Quote(p.Container)+", and "+oneProgram,
			"remove it, or run its program as an App")
		return
	}
	v.Object("{name: "+p.Container+"}", fields{
		"name":            skip,
		"env":             d.Env(p.Env, p.CheckVariable),
		"volumeMounts":    Each(func(v value) { d.readMount(v, p, volumes) }),
		"image":           Set(&d.image.override, imageName),
		"imagePullPolicy": d.PullPolicy,
		"envFrom":         Refused("belay does not read it", "name each variable under env"),
		"resources":       Refused("belay does not read it here", "move it to spec.resources"),
		"securityContext": NoIsolation,
		"ports":           Ignored("belay gives each member its ports"),
	}.
		With(OwnLifecycle, "args", "command", "lifecycle", "volumeDevices", "workingDir").
		With(OwnProbes, "livenessProbe", "readinessProbe", "startupProbe").
		With(OnlyKubernetes, "resizePolicy", "restartPolicy", "stdin", "stdinOnce", "terminationMessagePath",
			"terminationMessagePolicy", "tty"))
}

// Env reads a container's variables, as templates by name.
func (d *Document) Env(into map[string]string, checkName func(string) error) func(value) {
	const keyExample = "{name: main, key: password}"
	noPod := Refused("there is no pod to take it from", "write a value, which may use ${BELAY_IP} and the like")
	return Each(func(v value) {
		var name, template string
		v.Object("{name: NAME, value: text}", fields{
			"name":  Text(&name),
			"value": Set(&template, value.Private),
			"valueFrom": Object("{secretKeyRef: {...}}", fields{
				"secretKeyRef":    Set(&template, d.keyReference(kindSecret, keyExample)),
				"configMapKeyRef": Set(&template, d.keyReference(kindConfigMap, keyExample)),
			}.With(noPod, "fieldRef", "resourceFieldRef")),
		})
		v.StandsFor(model.FieldPath("env").Key(name)).Check(checkName(name))
		into[name] = template
	})
}

// volume is a Secret or a ConfigMap that a pod can mount. It has no kind if it was refused.
type volume struct {
	objectName
	at value
	// items gives the key of each file. If it is empty, every key is a file of that name.
	items map[string]string
}

var ownMode = Ignored("only the member's user can read its files")

func readVolume(v value, volumes map[string]volume) {
	var name string
	vol := volume{at: v, items: map[string]string{}}
	source := func(kind, nameField string) func(value) {
		return func(v value) {
			vol.kind = kind
			vol.at = v
			v.Object("{"+nameField+": main}", fields{
				nameField:     Text(&vol.name),
				"items":       Each(vol.readItem),
				"defaultMode": ownMode,
				"optional":    mustExist,
			})
		}
	}
	otherSource := func(v value) {
		v.Fail("belay mounts only ConfigMaps and Secrets", "remove it; each member has one volume for its data")
	}
	problems := len(v.Doc.Problems)
	v.Object("{name: files, configMap: {name: main}}", fields{
		"name":      Text(&name),
		"configMap": source(kindConfigMap, "name"),
		"secret":    source(kindSecret, "secretName"),
	}.With(otherSource,
		"csi", "downwardAPI", "emptyDir", "ephemeral", "hostPath", "image", "nfs", "persistentVolumeClaim",
		"projected"))
	if vol.kind == "" && len(v.Doc.Problems) == problems {
		v.Fail("it has no source", "add configMap or secret")
	}
	volumes[name] = vol
}

func (vol volume) readItem(v value) {
	var key, file string
	v.Object("{key: a, path: a.conf}", fields{"key": Text(&key), "path": Text(&file), "mode": ownMode})
	vol.items[cmp.Or(file, key)] = key
}

func (d *Document) readMount(v value, p Pod, volumes map[string]volume) {
	var name, at, subPath string
	v.Object("{name: files, mountPath: /etc/files}", fields{
		"name":        Text(&name),
		"mountPath":   Text(&at),
		"subPath":     Text(&subPath),
		"readOnly":    Bool(new(bool)), // An edit is put back either way.
		"subPathExpr": Refused("belay does not read it", "write subPath"),
	}.With(OnlyKubernetes, "mountPropagation", "recursiveReadOnly"))
	switch vol, ok := volumes[name]; {
	case !ok:
		v.Fail("there is no volume "+model.Quote(name), "add it under volumes, from a ConfigMap or a Secret")
	case !path.IsAbs(at) || path.Clean(at) == "/":
		v.Fail("the mountPath "+model.Quote(at)+" is not a whole path", "write one such as /etc/files")
	case vol.kind != "":
		files := d.volumeFiles(v, vol, subPath)
		for _, file := range slices.Sorted(maps.Keys(files)) {
			whole := path.Join(at, file)
			if _, twice := p.Mounts[whole]; twice {
				v.Fail("something else is mounted at "+model.Quote(whole), "remove one")
			}
			v.StandsFor(model.FieldPath("files").Key(whole[1:])).Check(p.CheckMount(whole, files[file]))
			p.Mounts[whole] = files[file]
		}
	}
}

// volumeFiles returns the templates that a mount brings, by their paths under it.
func (d *Document) volumeFiles(mount value, vol volume, subPath string) map[string]string {
	keys := vol.items
	if subPath != "" {
		key, ok := keys[subPath]
		if !ok && len(keys) > 0 {
			mount.Fail("the volume has no item "+model.Quote(subPath), "write the path of one as the subPath")
			return nil
		}
		keys = map[string]string{"": cmp.Or(key, subPath)}
	}
	templates := d.lookUp(vol.at, vol.objectName, slices.Sorted(maps.Values(keys))...)
	if len(keys) == 0 {
		return templates
	}
	files := map[string]string{}
	for file, key := range keys {
		files[file] = templates[key]
	}
	return files
}
