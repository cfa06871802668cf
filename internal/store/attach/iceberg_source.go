package attach

import (
	"context"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/lake/iceberg"
	"tarn/lake/s3"
)

// catalogScheme starts the path of a table in a catalog: iceberg://CONNECTION/NAMESPACE/TABLE.
const catalogScheme = "iceberg://"

// icebergSource is an Iceberg table during one refresh. All its files are reached through files (A1).
type icebergSource struct {
	*iceberg.Snapshot
	refresh *refresh
	version metadataVersion
	files   tree
	// root is the table's folder. movedFrom is where its metadata says that it is, if it has been copied from there.
	root, movedFrom string
}

// metadataVersion tells one metadata file from another.
type metadataVersion struct {
	path  string
	stamp lake.Stamp
}

func holdsIceberg(files tree, root string) bool {
	if info, err := files.lstat(root); err == nil && !info.IsDir() {
		return iceberg.IsMetadata(root)
	}
	dir, err := files.resolve(join(root, iceberg.MetadataDir))
	if err != nil {
		return false
	}
	entries, _ := files.readDir(dir)
	return hasIcebergMetadata(entries)
}

func hasIcebergMetadata(entries []fs.DirEntry) bool {
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return iceberg.IsMetadata(entry.Name()) })
}

// openIceberg returns nil if the table is in step with a version that is still current.
func openIceberg(ctx context.Context, r *refresh, listed metadataVersion) (s *icebergSource, err error) {
	s = &icebergSource{refresh: r}
	var metadata *iceberg.Metadata
	if name, inCatalog := strings.CutPrefix(r.source.Path, catalogScheme); inCatalog {
		metadata, err = s.ask(ctx, strings.Split(name, "/"))
	} else {
		err = s.findMetadata(ctx)
	}
	if err != nil || r.inStep && s.version == listed && listed.path != "" {
		return nil, err
	}
	if metadata == nil {
		content, err := readFile(s.files, s.version.path)
		if err != nil {
			return nil, err
		}
		if metadata, err = iceberg.ParseMetadata(s.version.path, content); err != nil {
			return nil, err
		}
	}
	if s.Snapshot, err = metadata.Snapshot(r.source.Snapshot); err != nil {
		return nil, err
	}
	// A table names its files by their whole paths. In a copy of its folder, the copies are meant.
	if s.version.stamp != (lake.Stamp{}) && path.Base(parentOf(s.version.path)) == iceberg.MetadataDir &&
		strings.HasPrefix(s.ManifestList, metadata.Location()+"/"+iceberg.MetadataDir+"/") {
		s.movedFrom = plainPath(metadata.Location())
	}
	return s, nil
}

// ask has a catalog say what is current. Only the server's flags give a catalog an address.
func (s *icebergSource) ask(ctx context.Context, name []string) (metadata *iceberg.Metadata, err error) {
	r := s.refresh
	catalog := r.config.Catalogs[schema.Fold(name[0])]
	if catalog == nil {
		return nil, fault.New(fault.Forbidden, fault.StateForbidden, "this server has no Iceberg catalog named %q; "+
			"start it with --connection NAME=iceberg+https://…", fault.Excerpt(name[0]))
	}
	if metadata, s.version.path, err = catalog.Load(ctx, name[1:]); err != nil {
		return nil, err
	}
	if s.root, s.files = plainPath(metadata.Location()), r.config.Allowed; s3.IsURL(s.root) {
		s.files = r.unlisted(ctx)
	}
	return metadata, nil
}

// findMetadata lists no more of a bucket than the metadata folder.
func (s *icebergSource) findMetadata(ctx context.Context) (err error) {
	r := s.refresh
	if s.root, s.files = r.source.Path, r.config.Allowed; s3.IsURL(s.root) {
		s.files = r.unlisted(ctx)
	}
	if s.root, err = s.files.resolve(s.root); err != nil {
		return err
	}
	metadataPath := s.root
	if iceberg.IsMetadata(s.root) {
		if s.root = parentOf(s.root); path.Base(s.root) == iceberg.MetadataDir {
			s.root = parentOf(s.root)
		}
	} else if metadataPath, err = s.newestMetadata(ctx); err != nil {
		return err
	}
	file, err := s.files.stat(metadataPath)
	if err == nil {
		s.version = metadataVersion{metadataPath, file.Stamp}
	}
	return err
}

func (s *icebergSource) newestMetadata(ctx context.Context) (string, error) {
	dir, err := s.files.resolve(join(s.root, iceberg.MetadataDir))
	if err == nil && s3.IsURL(dir) {
		s.files, err = s.refresh.listPrefix(ctx, dir)
	}
	if err != nil {
		return "", err
	}
	entries, err := s.files.readDir(dir)
	if err != nil {
		return "", unreadable(err)
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	name, err := iceberg.Newest(names)
	if err != nil {
		return "", fmt.Errorf("%s: %w", dir, err)
	}
	return join(dir, name), nil
}

// manyObjects is how many are cheaper to list than to ask for one by one.
const manyObjects = 20

// expect prepares for looking at this many files. If their prefix cannot be listed, each is asked for.
func (s *icebergSource) expect(ctx context.Context, files int) {
	if files >= manyObjects && s3.IsURL(s.root) {
		if listed, err := s.refresh.listPrefix(ctx, s.root); err == nil {
			s.files = listed
		}
	}
}

// plainPath takes off the scheme of a local file, and makes Hadoop's for a bucket the usual one.
func plainPath(location string) string {
	for _, scheme := range [][2]string{{"file:///", "/"}, {"file://localhost/", "/"}, {"s3a://", s3.Scheme}, {"s3n://", s3.Scheme}} {
		if rest, has := strings.CutPrefix(location, scheme[0]); has {
			return scheme[1] + rest
		}
	}
	if strings.HasPrefix(location, "file://") {
		return location
	}
	return strings.TrimPrefix(location, "file:")
}

// locate takes a name as it is, as the format says. But iceberg-go decodes a file: URL before it writes there.
func (s *icebergSource) locate(name string) (string, error) {
	located, err := s.place(name)
	if err != nil || !strings.HasPrefix(name, "file:") {
		return located, err
	}
	if decoded, err := url.PathUnescape(name); err == nil && decoded != name {
		if _, err := s.files.stat(located); vanished(err) {
			return s.place(decoded)
		}
	}
	return located, nil
}

func (s *icebergSource) place(name string) (string, error) {
	name = plainPath(name)
	if rest, isInside := strings.CutPrefix(name, s.movedFrom+"/"); isInside && s.movedFrom != "" && s.movedFrom != s.root {
		return join(s.root, rest), nil
	}
	return locate(s.root, name)
}

func (s *icebergSource) stat(name string) (*lake.AttachedFile, error) {
	located, err := s.locate(name)
	if err != nil {
		return nil, err
	}
	file, err := s.files.stat(located)
	if err != nil {
		return nil, fmt.Errorf("the Iceberg table names a file that cannot be read: %w", err)
	}
	if file.Path == located {
		// The manifest's text is kept anyway.
		file.Path = located
	}
	return file, nil
}

func (s *icebergSource) read(name string) ([]byte, error) {
	located, err := s.locate(name)
	if err != nil {
		return nil, err
	}
	return readFile(s.files, located)
}
