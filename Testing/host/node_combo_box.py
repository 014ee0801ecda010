"""The one qMRML widget that the panel uses."""

from PySide6 import QtCore, QtWidgets

from .python_qt import swallowing


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the real one, it selects the first node that appears, and moves on when the current one is removed."""

    currentNodeChanged = QtCore.Signal(object)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene, self._current = None, ""
        self._box = QtWidgets.QComboBox()
        self._box.activated.connect(lambda index: self._select(self._box.itemData(index)))
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)

    currentNodeID = QtCore.Property(str, lambda self: self._current)

    def setMRMLScene(self, scene):
        self._scene = scene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            scene.AddObserver(event, swallowing(lambda *_: self._refresh()))
        self._refresh()

    def currentNode(self):
        return self._scene.GetNodeByID(self._current) if self._current else None

    def setCurrentNode(self, node):
        self._select(node.GetID())

    def _refresh(self):
        nodes = [node for node in self._scene.GetNodes() if node.GetClassName() in self.property("nodeTypes")]
        self._box.clear()
        for node in nodes:
            self._box.addItem(node.GetName(), node.GetID())
        known = [node.GetID() for node in nodes]
        self._select(self._current if self._current in known else next(iter(known), ""))

    def _select(self, node_id):
        self._box.setCurrentIndex(self._box.findData(node_id))
        if node_id != self._current:
            self._current = node_id
            self.currentNodeChanged.emit(self.currentNode())
