/* Caffe: a prototxt that lists the layers, and a caffemodel that holds each layer's blobs under its name. */
#pragma once

#include "core/formats/caffe/caffe.pb-c.h"
#include "core/formats/import/layers.h"
#include "core/formats/protobuf/protobuf.h"

/* A layer of either syntax. Its mapping finds this as `op->reader`. */
typedef struct {
    const char *name, *type;
    Names bottoms, tops;
    const ProtobufCMessage *message;
    VEC(Caffe__Blob *) blobs;
    bool needed;
} Layer;

/* settings.c: the fields of the layer's `*_param` messages, as attributes. A shape is a list of integers. */
bool layer_settings(Ctx *cx, const Layer *layer, Attrs *attrs);

/* read.c: one of the layer's stored blobs, which must hold as many numbers as `dims` says; -1 stands for the rest. */
Value *layer_blob(SourceOp *op, int index, Ints dims);

extern const Mapping caffe_layers[], caffe_window_layers[], caffe_detection_layers[];
