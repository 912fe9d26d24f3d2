-- Format 2 also drops `removed`, and turns `generations.arrays` from names into names with checksums.

-- Pairs of contents, by hash, that the user has marked as not being copies. `first` <= `second`.
CREATE TABLE dismissals (first BLOB NOT NULL, second BLOB NOT NULL, PRIMARY KEY (first, second));

-- Indexed files that could not be read in the last run. They stay in the results.
CREATE TABLE unreadable (file INTEGER PRIMARY KEY REFERENCES files ON DELETE CASCADE, error TEXT NOT NULL);

-- The paths of these two tables are hashed, name by name (`hashed_path`), so that no removed name stays readable.
-- What `remove` keeps out. `inode` and `marks` recognise it under another path.
CREATE TABLE removals (path BLOB PRIMARY KEY, inode TEXT, marks BLOB);
-- The folders above indexed files, as a scan last saw them.
CREATE TABLE folders (path BLOB PRIMARY KEY, inode TEXT NOT NULL, mount BOOLEAN NOT NULL);

-- What a picture's file says of itself. A picture of format 1 gets its row when its file is next scanned.
CREATE TABLE facts (
    picture INTEGER PRIMARY KEY REFERENCES pictures ON DELETE CASCADE,
    format TEXT,
    taken TEXT,
    camera TEXT
);
-- The copy that is kept of an uploaded picture, to show it and to learn from it.
CREATE TABLE uploads (picture INTEGER PRIMARY KEY REFERENCES pictures ON DELETE CASCADE, jpeg BLOB NOT NULL);

-- A file with no row here is one item, with its path as key and no metadata. A NULL key is the path too.
-- `source` is the manifest or shard that lists the item, and `listed` a digest of what it says of it.
CREATE TABLE items (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key BLOB,
    file INTEGER NOT NULL REFERENCES files ON DELETE CASCADE,
    source INTEGER REFERENCES sources ON DELETE CASCADE,
    listed BLOB,
    meta TEXT NOT NULL
);
-- These leave out NULL, which most rows may have, so that no look-up of one file goes through all of those.
CREATE UNIQUE INDEX items_by_key ON items (key) WHERE key IS NOT NULL;
CREATE INDEX items_by_source ON items (source, file) WHERE source IS NOT NULL;
CREATE INDEX items_by_file ON items (file);
-- Each value in `items.meta`, for filters.
CREATE TABLE fields (
    name TEXT,
    text TEXT,
    item INTEGER REFERENCES items ON DELETE CASCADE,
    number DOUBLE PRECISION,
    PRIMARY KEY (name, text, item)
) WITHOUT ROWID;
CREATE INDEX fields_by_number ON fields (name, number, item) WHERE number IS NOT NULL;
CREATE INDEX fields_by_item ON fields (item);
-- Listed items that `add` has replaced or `delete` has deleted. They stay out until their listing changes.
CREATE TABLE overridden (
    source INTEGER REFERENCES sources ON DELETE CASCADE,
    listed BLOB,
    PRIMARY KEY (source, listed)
);

-- The frames, pages and figures of a file. `whole` is the first of them, and the picture that the file holds.
-- `box` is a figure's place on its page.
CREATE TABLE parts (
    picture INTEGER PRIMARY KEY REFERENCES pictures ON DELETE CASCADE,
    whole INTEGER NOT NULL,
    time DOUBLE PRECISION,
    page INTEGER,
    box TEXT
);
CREATE INDEX parts_by_whole ON parts (whole);
CREATE TRIGGER whole_changed AFTER INSERT ON outbox BEGIN
    INSERT INTO outbox (picture) SELECT picture FROM parts WHERE whole = new.picture AND picture != whole;
END;
