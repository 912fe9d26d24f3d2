-- What PostgreSQL has in place of SQLite's pragmas and triggers. The tables come from the numbered files.

-- One row. Every write transaction first raises `version`, and so waits for the one before it.
CREATE TABLE cbir_state (id UUID NOT NULL, format INTEGER NOT NULL, version BIGINT NOT NULL);

-- The files of models and of the inverted index, in pieces.
CREATE TABLE stored_files (name TEXT, piece INTEGER, data BLOB NOT NULL, PRIMARY KEY (name, piece));

CREATE FUNCTION file_changed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO outbox (picture)
    SELECT id FROM (VALUES (old.picture), (new.picture)) changed (id) WHERE id IS NOT NULL
    UNION SELECT picture FROM parts WHERE whole = old.picture OR whole = new.picture;
    RETURN NULL;
END $$;
CREATE TRIGGER file_changed AFTER INSERT OR DELETE OR UPDATE OF picture, missing, error ON files
    FOR EACH ROW EXECUTE FUNCTION file_changed();
