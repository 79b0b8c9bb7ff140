"""The programs on the far side of the boundary.

They import only the standard library, and all of it before they are confined: afterwards the
interpreter's own files may be out of reach. A Docker sandbox gets a copy of this folder.
"""
