from streasoner.import_guard import replace_shim

replace_shim(__name__)
