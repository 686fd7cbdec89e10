# Readers and writers of arrays, images and labels.
