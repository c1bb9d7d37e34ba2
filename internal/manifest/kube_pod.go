package manifest

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// pod is what belay takes from a pod's template: the variables and the mounted files of its one container.
type pod struct {
	// container is that one's name.
	container string
	// checkVariable and checkMount refuse what the kind sets itself.
	checkVariable func(name string) error
	checkMount    func(path, content string) error

	image *podImage

	// These hold templates, by name and by path in the container.
	env, mounts map[string]string
}

const (
	oneContainer  = "a member runs one program"
	oneVolume     = "a member has one volume, for all of its data"
	prepareFix    = "remove it, and prepare the image or the cells beforehand"
	ownScheduling = "belay spreads members over cells and zones, and the annotation " + ownAnnotations +
		"tags chooses among cells"
	noIsolation = "belay would not enforce it"
)

func (d *document) podSpec(v value, p *pod) {
	var containers *value
	volumes := map[string]volume{}
	d.object(v, "{containers: [...]}", fields{
		"containers":       func(v value) { containers = &v },
		"volumes":          func(v value) { d.each(v, func(v value) { d.podVolume(v, volumes) }) },
		"initContainers":   d.refused(oneContainer, prepareFix),
		"imagePullSecrets": d.pullSecrets(p.image),
	}.with(d.refused(noIsolation, "remove it; the annotation "+ownAnnotations+"user chooses the user"),
		"securityContext", "runtimeClassName", "hostUsers").
		with(d.refused("members use their cells' name resolution",
			"remove it, and set the cells up instead"), "hostAliases", "dnsConfig").
		with(d.ignored(ownScheduling),
			"affinity", "nodeName", "nodeSelector", "tolerations", "topologySpreadConstraints").
		with(d.ignored(onlyKubernetes), "activeDeadlineSeconds", "automountServiceAccountToken",
			"dnsPolicy", "enableServiceLinks", "hostIPC",
			"hostNetwork", "hostPID", "hostname", "os", "overhead", "preemptionPolicy", "priority", "priorityClassName",
			"readinessGates", "resourceClaims", "restartPolicy", "schedulerName", "schedulingGates", "serviceAccount",
			"serviceAccountName",
			"setHostnameAsFQDN", "shareProcessNamespace", "subdomain", "terminationGracePeriodSeconds"))
	if containers != nil {
		d.each(*containers, func(v value) { d.container(v, p, volumes) })
	}
}

func (d *document) container(v value, p *pod, volumes map[string]volume) {
	if name := v.entry("name"); v.shape == mapping && (name == nil || name.text != p.container) {
		d.fail(v, "it is not the container "+model.Quote(p.container)+", and "+oneContainer,
			"remove it, or run its program as an App")
		return
	}
	d.object(v, "{name: "+p.container+"}", fields{
		"name":            func(value) {},
		"env":             func(v value) { d.each(v, func(v value) { d.envVar(v, p) }) },
		"volumeMounts":    func(v value) { d.each(v, func(v value) { d.volumeMount(v, p, volumes) }) },
		"image":           func(v value) { p.image.override = d.imageName(v) },
		"imagePullPolicy": func(v value) { p.image.policy = &v },
		"envFrom":         d.refused("belay does not read it", "name each variable under env"),
		"resources":       d.refused("belay does not read it here", "move it to spec.resources"),
		"securityContext": d.refused(noIsolation, "remove it; the annotation "+ownAnnotations+"user chooses the user"),
		"ports":           d.ignored("belay gives each member its ports"),
	}.with(d.refused("belay starts and stops the program itself",
		"remove it"), "args", "command", "lifecycle", "volumeDevices", "workingDir").
		with(d.ignored("belay has its own check"), "livenessProbe", "readinessProbe", "startupProbe").
		with(d.ignored(onlyKubernetes), "resizePolicy", "restartPolicy", "stdin", "stdinOnce", "terminationMessagePath",
			"terminationMessagePolicy", "tty"))
}

func (d *document) envVar(v value, p *pod) {
	var name, template string
	keyOf := func(kind string) func(value) {
		return func(v value) {
			from, key := objectName{kind: kind}, ""
			d.object(v, "{name: main, key: password}", fields{
				"name":     func(v value) { from.name = d.text(v) },
				"key":      func(v value) { key = d.text(v) },
				"optional": d.ignored("it must exist"),
			})
			template = d.lookUp(v, from, key)[key]
		}
	}
	d.object(v, "{name: NAME, value: text}", fields{
		"name":  func(v value) { name = d.text(v) },
		"value": func(v value) { template = d.private(v) },
		"valueFrom": func(v value) {
			d.object(v, "{secretKeyRef: {...}}", fields{
				"secretKeyRef":    keyOf(kindSecret),
				"configMapKeyRef": keyOf(kindConfigMap),
			}.
				with(d.refused("there is no pod to take it from",
					"write a value, which may use ${BELAY_IP} and the like"), "fieldRef", "resourceFieldRef"))
		},
	})
	d.check(v, p.checkVariable(name))
	p.env[name], d.lines[model.FieldPath("env").Key(name)] = template, v.line
}

// volume is a Secret or a ConfigMap that a pod can mount. It has no kind if it was refused.
type volume struct {
	objectName
	at value
	// items gives the key of each file. If it is empty, every key is a file of that name.
	items map[string]string
}

func (d *document) podVolume(v value, volumes map[string]volume) {
	var name string
	vol := volume{at: v, items: map[string]string{}}
	source := func(kind, nameField string) func(value) {
		return func(v value) {
			vol.kind, vol.at = kind, v
			d.object(v, "{"+nameField+": main}", fields{
				nameField:     func(v value) { vol.name = d.text(v) },
				"items":       func(v value) { d.each(v, func(v value) { d.volumeItem(v, vol.items) }) },
				"defaultMode": d.ignored(ownMode),
				"optional":    d.ignored("it must exist"),
			})
		}
	}
	problems := len(d.problems)
	d.object(v, "{name: files, configMap: {name: main}}", fields{
		"name":      func(v value) { name = d.text(v) },
		"configMap": source(kindConfigMap, "name"),
		"secret":    source(kindSecret, "secretName"),
	}.with(func(v value) {
		d.fail(v, "belay mounts only ConfigMaps and Secrets", "remove it; each member has one volume for its data")
	},
		"csi", "downwardAPI", "emptyDir", "ephemeral", "hostPath", "image", "nfs", "persistentVolumeClaim",
		"projected"))
	if vol.kind == "" && len(d.problems) == problems {
		d.fail(v, "it has no source", "add configMap or secret")
	}
	volumes[name] = vol
}

const ownMode = "only the member's user can read its files"

func (d *document) volumeItem(v value, items map[string]string) {
	var key, file string
	d.object(v, "{key: a, path: a.conf}", fields{
		"key":  func(v value) { key = d.text(v) },
		"path": func(v value) { file = d.text(v) },
		"mode": d.ignored(ownMode),
	})
	items[cmp.Or(file, key)] = key
}

func (d *document) volumeMount(v value, p *pod, volumes map[string]volume) {
	var name, at, subPath string
	d.object(v, "{name: files, mountPath: /etc/files}", fields{
		"name":        func(v value) { name = d.text(v) },
		"mountPath":   func(v value) { at = d.text(v) },
		"subPath":     func(v value) { subPath = d.text(v) },
		"readOnly":    func(v value) { d.boolean(v) }, // An edit is put back either way.
		"subPathExpr": d.refused("belay does not read it", "write subPath"),
	}.with(d.ignored(onlyKubernetes), "mountPropagation", "recursiveReadOnly"))
	vol, ok := volumes[name]
	switch {
	case !ok:
		d.fail(v, "there is no volume "+model.Quote(name), "add it under volumes, from a ConfigMap or a Secret")
	case !path.IsAbs(at) || path.Clean(at) == "/":
		d.fail(v, "the mountPath "+model.Quote(at)+" is not a whole path", "write one such as /etc/files")
	case vol.kind != "":
		files := d.volumeFiles(v, vol, subPath)
		for _, file := range slices.Sorted(maps.Keys(files)) {
			whole := path.Join(at, file)
			if _, twice := p.mounts[whole]; twice {
				d.fail(v, "something else is mounted at "+model.Quote(whole), "remove one")
			}
			d.check(v, p.checkMount(whole, files[file]))
			p.mounts[whole], d.lines[model.FieldPath("files").Key(whole[1:])] = files[file], v.line
		}
	}
}

// volumeFiles returns the templates that a mount brings, by their paths under it.
func (d *document) volumeFiles(mount value, vol volume, subPath string) map[string]string {
	keys := vol.items
	if subPath != "" {
		key, ok := keys[subPath]
		if !ok && len(keys) > 0 {
			d.fail(mount, "the volume has no item "+model.Quote(subPath), "write the path of one as the subPath")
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
